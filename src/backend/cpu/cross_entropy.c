/* The cross entropy of rows as long as a vocabulary, each while it is in cache. */
#include "backend/cpu/arithmetic.h"

#include <math.h>

/* Gives the row's loss, and writes its gradient unless `dx` is NULL. */
INLINE float cross_entropy_of(const struct cpu_call *call, const void *x, void *dx, size_t classes,
                              size_t target, bool bf16)
{
    const struct loss_scaler *scaler = call->at[ROLE_SCALER];
    const float factor = call->op->scale * (scaler ? scaler->scale : 1);
    const float smoothing = call->op->smoothing;
    const float spread = smoothing / (float)classes;
    const float chosen = target < classes ? load(x, target, bf16) : NAN;
    float peaks[LANES];
    float totals[LANES] = {0};
    float gaps[LANES] = {0};

    for (int lane = 0; lane < LANES; lane++)
        peaks[lane] = -INFINITY;
    BY_LANE(c, lane, classes, peaks[lane] = at_least(peaks[lane], load(x, c, bf16)));
    const float peak = fold(peaks, true);

    BY_LANE(c, lane, classes, {
        totals[lane] += decay(load(x, c, bf16) - peak);
        gaps[lane] += peak - load(x, c, bf16);
    });
    const float total = fold(totals, false);
    const float inverse = 1 / total;

    if (dx) {
#pragma omp simd
        for (size_t c = 0; c < classes; c++)
            store(dx, c, (decay(load(x, c, bf16) - peak) * inverse - spread) * factor, bf16);
    }
    if (dx && target < classes)
        store(dx, target, (decay(chosen - peak) * inverse - spread - (1 - smoothing)) * factor,
              bf16);
    return (float)log((double)total) + (1 - smoothing) * (peak - chosen) +
           (smoothing > 0 ? spread * fold(gaps, false) : 0);
}

INLINE void cross_entropy(const struct cpu_call *call, bool bf16)
{
    const size_t classes = (size_t)call->op->in.channels;
    const size_t bytes = classes * activation_bytes(bf16);
    const int32_t *targets = call->at[ROLE_TARGET];
    float *losses = call->at[ROLE_SAMPLE_LOSS];

    for (size_t row = call->first; row < call->end; row++) {
        const char *x = (const char *)call->at[ROLE_X] + row * bytes;
        char *dx = call->at[ROLE_DX] ? (char *)call->at[ROLE_DX] + row * bytes : NULL;

        losses[row] = 0;
        if (targets[row] >= 0)
            losses[row] = cross_entropy_of(call, x, dx, classes, (size_t)targets[row], bf16);
        else if (dx)
            memset(dx, 0, bytes);
    }
}

CPU_KERNEL(cpu_cross_entropy, cross_entropy)
