/* Bias, residual add and ReLU in one pass, and their gradient. */
#include "backend/cpu/kernel.h"

#include <math.h>

INLINE void activate_pixel(const struct cpu_call *call, size_t start, bool with_bias,
                           bool with_skip, bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const float floor = call->op->relu ? 0 : -INFINITY;
    const void *x = call->at[ROLE_X];
    const float *bias = call->at[ROLE_BIAS];
    const void *skip = call->at[ROLE_SKIP];
    void *y = call->at[ROLE_Y];

#pragma omp simd
    for (size_t c = 0; c < channels; c++) {
        float value = load(x, start + c, bf16);

        if (with_bias)
            value += bias[c];
        if (with_skip)
            value += load(skip, start + c, bf16);
        store(y, start + c, at_least(value, floor), bf16);
    }
}

INLINE void activate(const struct cpu_call *call, bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;

    for (size_t start = call->first * channels; start < call->end * channels; start += channels) {
        if (call->at[ROLE_BIAS] && call->at[ROLE_SKIP])
            activate_pixel(call, start, true, true, bf16);
        else if (call->at[ROLE_BIAS])
            activate_pixel(call, start, true, false, bf16);
        else if (call->at[ROLE_SKIP])
            activate_pixel(call, start, false, true, bf16);
        else
            activate_pixel(call, start, false, false, bf16);
    }
}

CPU_KERNEL(cpu_activate, activate)

INLINE void activate_back_block(const struct cpu_call *call, int first, int width, bool relu,
                                bool bf16)
{
    const void *y = call->at[ROLE_Y];
    const void *dy = call->at[ROLE_DY];
    void *dx = call->at[ROLE_DX];
    struct channel_sums sums = {0};

    for (size_t pixel = call->first; pixel < call->end; pixel++) {
        const size_t start = pixel * (size_t)call->op->in.channels + (size_t)first;

#pragma omp simd
        for (int c = 0; c < width; c++) {
            const float arriving = load(dy, start + c, bf16);
            const float gradient =
                relu ? pick(load(y, start + c, bf16) > 0, arriving, 0) : arriving;

            store(dx, start + c, gradient, bf16);
            sums.run[c] += gradient;
        }
        close_run(&sums, width, pixel, call->end);
    }
    store_sums(call->at[ROLE_DBIAS], first, width, &sums);
}

INLINE void activate_back(const struct cpu_call *call, bool bf16)
{
    const int channels = call->op->in.channels;

    for (int first = 0; first < channels; first += CHANNEL_BLOCK) {
        const int width = MIN_OF(CHANNEL_BLOCK, channels - first);

        if (call->op->relu)
            activate_back_block(call, first, width, true, bf16);
        else
            activate_back_block(call, first, width, false, bf16);
    }
}

CPU_KERNEL(cpu_activate_back, activate_back)
