/* What follows the sum of a step's slots: the optimizer, running statistics and the loss scale. */
#include "backend/cpu/kernel.h"

#include <math.h>

static bool skips_step(const struct cpu_call *call)
{
    const struct loss_scaler *scaler = call->at[ROLE_SCALER];

    return scaler && scaler->overflow;
}

void cpu_overflow(const struct cpu_call *call)
{
    const float *gradient = call->at[ROLE_DWEIGHT];
    struct loss_scaler *scaler = call->at[ROLE_SCALER];

    for (size_t i = 0; i < call->op->count; i++)
        scaler->overflow |= !isfinite(gradient[i]);
}

VECTORISED static void sgd_block(void *context, size_t block, int member)
{
    const struct cpu_call *call = context;
    const size_t first = block * VECTOR_BLOCK;
    const size_t end = MIN_OF(first + VECTOR_BLOCK, call->op->count);
    const struct step_controls *controls = call->at[ROLE_CONTROLS];
    const struct loss_scaler *scaler = call->at[ROLE_SCALER];
    const float unscale = scaler ? 1 / scaler->scale : 1;
    const float rate = controls->learning_rate;
    const float momentum = call->op->momentum;
    const float decay = call->op->weight_decay;
    const bool nesterov = call->op->nesterov;
    const float *gradients = call->at[ROLE_DWEIGHT];
    float *weights = call->at[ROLE_WEIGHT];
    float *velocities = call->at[ROLE_VELOCITY];

    (void)member;
    if (!velocities) {
#pragma omp simd
        for (size_t i = first; i < end; i++)
            weights[i] -= rate * (gradients[i] * unscale + decay * weights[i]);
        return;
    }

#pragma omp simd
    for (size_t i = first; i < end; i++) {
        const float gradient = gradients[i] * unscale + decay * weights[i];
        const float velocity = momentum * velocities[i] + gradient;

        velocities[i] = velocity;
        weights[i] -= rate * (nesterov ? gradient + momentum * velocity : velocity);
    }
}

void cpu_sgd(const struct cpu_call *call)
{
    if (!skips_step(call))
        each_block(call, call->op->count, sgd_block);
}

void cpu_blend(const struct cpu_call *call)
{
    const struct op *op = call->op;
    const float *sums = call->at[ROLE_BATCH_MEAN];
    float *running = call->at[ROLE_MEAN];

    if (skips_step(call))
        return;
    for (size_t i = 0; i < op->count; i++)
        running[i] += op->momentum * (op->scale * sums[i] - running[i]);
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
