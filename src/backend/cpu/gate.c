/* The activations of gates.h with a bias, and their gradients. */
#include "backend/cpu/gates.h"

/* One pass over a block of channels: to Y, or else `back` to DX and DBIAS. */
INLINE void gate_block(const struct cpu_call *call, int first, enum op_gate gate, bool back,
                       bool bf16)
{
    const int width = MIN_OF(CHANNEL_BLOCK, call->op->in.channels - first);
    const void *x = call->at[ROLE_X];
    const void *dy = call->at[ROLE_DY];
    void *result = call->at[back ? ROLE_DX : ROLE_Y];
    float bias[CHANNEL_BLOCK] = {0};
    struct channel_sums sums = {0};

    if (call->at[ROLE_BIAS])
        memcpy(bias, (const float *)call->at[ROLE_BIAS] + first, (size_t)width * sizeof *bias);

    for (size_t pixel = call->first; pixel < call->end; pixel++) {
        const size_t start = pixel * (size_t)call->op->in.channels + (size_t)first;

#pragma omp simd
        for (int c = 0; c < width; c++) {
            const float biased = load(x, start + c, bf16) + bias[c];
            const float gated = gate == GATE_GELU   ? gelu_of(biased, back)
                                : gate == GATE_SILU ? silu_of(biased, back)
                                                    : gelu_tanh_of(biased, back);
            const float value = back ? load(dy, start + c, bf16) * gated : gated;

            store(result, start + c, value, bf16);
            if (back)
                sums.run[c] += value;
        }
        if (back)
            close_run(&sums, width, pixel, call->end);
    }
    store_sums(call->at[ROLE_DBIAS], first, width, &sums);
}

INLINE void gate_blocks(const struct cpu_call *call, bool back, bool bf16)
{
    for (int first = 0; first < call->op->in.channels; first += CHANNEL_BLOCK) {
        if (call->op->gate == GATE_GELU)
            gate_block(call, first, GATE_GELU, back, bf16);
        else if (call->op->gate == GATE_SILU)
            gate_block(call, first, GATE_SILU, back, bf16);
        else
            gate_block(call, first, GATE_GELU_TANH, back, bf16);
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
