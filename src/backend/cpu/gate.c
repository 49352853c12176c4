/* GELU and SiLU with a bias, and their gradients. Each is x times a gate between 0 and 1. */
#include "backend/cpu/arithmetic.h"

#include <math.h>

struct gate {
    float value;
    float slope;
};

/* The tail is formula 26.2.17 of Abramowitz and Stegun, which is good to 7.5e-8. */
INLINE struct gate normal_distribution(float x)
{
    const float density = 0.39894228F * decay(-0.5F * x * x);
    const float t = 1 / (1 + 0.2316419F * fabsf(x));
    const float high = 1.781477937F + t * (-1.821255978F + t * 1.330274429F);
    const float tail = density * t * (0.319381530F + t * (-0.356563782F + t * high));

    return (struct gate){x < 0 ? tail : 1 - tail, density};
}

INLINE struct gate sigmoid(float x)
{
    const float odds = decay(-fabsf(x));
    const float larger = 1 / (1 + odds);
    const float smaller = odds * larger;

    return (struct gate){x < 0 ? smaller : larger, smaller * larger};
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
            const float gate = gelu ? normal_distribution(biased).value : sigmoid(biased).value;
            const float slope = gelu ? normal_distribution(biased).slope : sigmoid(biased).slope;
            const float value =
                back ? load(dy, start + c, bf16) * (gate + biased * slope) : biased * gate;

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
