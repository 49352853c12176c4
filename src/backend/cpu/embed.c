/* The position embedding with its class token, and their gradients. */
#include "backend/cpu/kernel.h"

/* The elements of a sample of Y: first the class token's, if there is one, and then X's. */
struct sizes {
    size_t token;
    size_t input;
    size_t whole;
};

INLINE struct sizes sizes_of(const struct op *op)
{
    const size_t input = extent_area(op->in) * (size_t)op->in.channels;
    const size_t whole = extent_area(op->out) * (size_t)op->out.channels;

    return (struct sizes){whole - input, input, whole};
}

INLINE void embed(const struct cpu_call *call, bool bf16)
{
    const struct sizes sizes = sizes_of(call->op);
    const float *positions = call->at[ROLE_WEIGHT];
    const float *token = call->at[ROLE_BIAS];
    const void *x = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];

    for (size_t sample = 0; sample < (size_t)call->op->in.samples; sample++) {
        for (size_t i = 0; i < sizes.token; i++)
            store(y, sample * sizes.whole + i, token[i] + positions[i], bf16);
#pragma omp simd
        for (size_t i = 0; i < sizes.input; i++)
            store(y, sample * sizes.whole + sizes.token + i,
                  load(x, sample * sizes.input + i, bf16) + positions[sizes.token + i], bf16);
    }
}

CPU_KERNEL(cpu_embed, embed)

/* Of the first `count` elements of each sample of DY. */
INLINE void sum_samples(const struct cpu_call *call, float *sums, size_t count, bool bf16)
{
    const size_t whole = sizes_of(call->op).whole;
    const void *dy = call->at[ROLE_DY];

    if (!sums)
        return;

    memset(sums, 0, count * sizeof *sums);
    for (size_t sample = 0; sample < (size_t)call->op->in.samples; sample++) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            sums[i] += load(dy, sample * whole + i, bf16);
    }
}

INLINE void embed_back(const struct cpu_call *call, bool bf16)
{
    const struct sizes sizes = sizes_of(call->op);
    const size_t element = activation_bytes(bf16);
    const char *dy = call->at[ROLE_DY];
    char *dx = call->at[ROLE_DX];

    sum_samples(call, call->at[ROLE_DWEIGHT], sizes.whole, bf16);
    sum_samples(call, call->at[ROLE_DBIAS], sizes.token, bf16);
    for (size_t sample = 0; dx && sample < (size_t)call->op->in.samples; sample++)
        memcpy(dx + sample * sizes.input * element,
               dy + (sample * sizes.whole + sizes.token) * element, sizes.input * element);
}

CPU_KERNEL(cpu_embed_back, embed_back)
