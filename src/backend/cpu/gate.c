/* GELU and SiLU with a bias, and their gradients. Each is x times a gate between 0 and 1. */
#include "backend/cpu/arithmetic.h"

#include <math.h>

enum {
    TERMS = 6
};

/* A function that goes from 0 to 1 as 1/2 + x P(x^2) / Q(x^2) does, and is there beyond its reach.
 * The coefficients, lowest first, are minimax fits. */
struct sigmoidal {
    float reach;
    float above[TERMS];
    float below[TERMS];
};

/* The normal distribution function, to 1.6e-7 in fp32. */
static const struct sigmoidal gelu_gate = {
    5.4F,
    {0.398942245F, 0.0333722803F, 0.00465085463F, 1.64322257e-4F, 6.36002695e-6F, 2.3386717e-8F},
    {1, 0.25031799F, 0.0283787177F, 0.00185898466F, 7.24003814e-5F, 1.21659099e-6F}};

/* The derivative of x times that, to 3.1e-7. */
static const struct sigmoidal gelu_slope = {
    6,
    {0.797884533F, -0.0307434359F, 0.014209173F, 2.41844362e-5F, 3.58505692e-5F, 1.90884982e-7F},
    {1, 0.294805701F, 0.041064702F, 0.00352876292F, 1.93519953e-4F, 8.88747436e-6F}};

INLINE float polynomial(const float *terms, float x)
{
    return terms[0] +
           x * (terms[1] + x * (terms[2] + x * (terms[3] + x * (terms[4] + x * terms[5]))));
}

INLINE float evaluate(const struct sigmoidal *function, float x)
{
    const float within =
        0.5F + x * polynomial(function->above, x * x) / polynomial(function->below, x * x);

    return pick(fabsf(x) > function->reach, x > 0 ? 1 : 0, within);
}

INLINE float gelu_of(float x, bool slope)
{
    return slope ? evaluate(&gelu_slope, x) : x * evaluate(&gelu_gate, x);
}

INLINE float silu_of(float x, bool slope)
{
    const float odds = decay(-fabsf(x));
    const float larger = 1 / (1 + odds);
    const float smaller = odds * larger;
    const float gate = x < 0 ? smaller : larger;

    return slope ? gate + x * (smaller * larger) : x * gate;
}

/* One pass over a block of channels: to Y, or else `back` to DX and DBIAS. */
INLINE void gate_block(const struct cpu_call *call, int first, bool gelu, bool back, bool bf16)
{
    const int width = MIN_OF(CHANNEL_BLOCK, call->op->in.channels - first);
    const size_t pixels = extent_pixels(call->op->in);
    const void *x = call->at[ROLE_X];
    const void *dy = call->at[ROLE_DY];
    void *result = call->at[back ? ROLE_DX : ROLE_Y];
    float bias[CHANNEL_BLOCK] = {0};
    struct channel_sums sums = {0};

    if (call->at[ROLE_BIAS])
        memcpy(bias, (const float *)call->at[ROLE_BIAS] + first, (size_t)width * sizeof *bias);

    for (size_t pixel = 0; pixel < pixels; pixel++) {
        const size_t start = pixel * (size_t)call->op->in.channels + (size_t)first;

#pragma omp simd
        for (int c = 0; c < width; c++) {
            const float biased = load(x, start + c, bf16) + bias[c];
            const float gated = gelu ? gelu_of(biased, back) : silu_of(biased, back);
            const float value = back ? load(dy, start + c, bf16) * gated : gated;

            store(result, start + c, value, bf16);
            if (back)
                sums.run[c] += value;
        }
        if (back)
            close_run(&sums, width, pixel, pixels);
    }
    store_sums(call->at[ROLE_DBIAS], first, width, &sums);
}

INLINE void gate_blocks(const struct cpu_call *call, bool back, bool bf16)
{
    for (int first = 0; first < call->op->in.channels; first += CHANNEL_BLOCK) {
        if (call->op->gate == GATE_GELU)
            gate_block(call, first, true, back, bf16);
        else
            gate_block(call, first, false, back, bf16);
    }
}

INLINE void gate(const struct cpu_call *call, bool bf16)
{
    gate_blocks(call, false, bf16);
}

CPU_KERNEL(cpu_gate, gate)

INLINE void gate_back(const struct cpu_call *call, bool bf16)
{
    gate_blocks(call, true, bf16);
}

CPU_KERNEL(cpu_gate_back, gate_back)
