/* What follows the sum of a step's slots, beside the optimizer: running means and the loss scale.
 */
#include "backend/cpu/kernel.h"

#include "backend/optimizer_rule.h"

void cpu_overflow(const struct cpu_call *call)
{
    const float *gradient = call->at[ROLE_DWEIGHT];
    struct loss_scaler *scaler = call->at[ROLE_SCALER];

    for (size_t i = 0; i < call->op->count; i++)
        scaler->overflow |= !isfinite(gradient[i]);
}

VECTORISED static void accumulate_block(void *context, size_t block, int member)
{
    const struct cpu_call *call = context;
    const size_t first = block * VECTOR_BLOCK;
    const size_t end = MIN_OF(first + VECTOR_BLOCK, call->op->count);
    const float factor = call->op->scale * unscaling_of(NULL, call->at[ROLE_LOSS]);
    const bool clear = call->op->clear;
    const float *gradients = call->at[ROLE_DWEIGHT];
    float *sums = call->at[ROLE_WEIGHT];

    (void)member;
#pragma omp simd
    for (size_t i = first; i < end; i++)
        sums[i] = (clear ? 0 : sums[i]) + factor * gradients[i];
}

void cpu_accumulate(const struct cpu_call *call)
{
    each_block(call, call->op->count, accumulate_block);
}

VECTORISED static void blend_block(void *context, size_t block, int member)
{
    const struct cpu_call *call = context;
    const size_t first = block * VECTOR_BLOCK;
    const size_t end = MIN_OF(first + VECTOR_BLOCK, call->op->count);
    const float momentum = blend_momentum(call->op->momentum, call->at[ROLE_PROGRESS]);
    const float scale = call->op->scale;
    const float *sums = call->at[ROLE_BATCH_MEAN];
    float *running = call->at[ROLE_MEAN];

    (void)member;
#pragma omp simd
    for (size_t i = first; i < end; i++)
        running[i] += momentum * (scale * sums[i] - running[i]);
}

void cpu_blend(const struct cpu_call *call)
{
    if (!skips_step(call->at[ROLE_SCALER]))
        each_block(call, call->op->count, blend_block);
}

void cpu_rescale(const struct cpu_call *call)
{
    struct loss_scaler *scaler = call->at[ROLE_SCALER];

    if (scaler->overflow) {
        *scaler = (struct loss_scaler){.scale = scaler->scale / 2};
    } else if (++scaler->good_steps >= SCALER_GROWTH_STEPS) {
        const float doubled = scaler->scale * 2;

        *scaler = (struct loss_scaler){.scale = isfinite(doubled) ? doubled : scaler->scale};
    }
}
