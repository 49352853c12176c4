/* Turns samples into standardised activations. */
#include "backend/cpu/kernel.h"

INLINE void standardise(const struct cpu_call *call, size_t first, size_t count, const float *mean,
                        const float *std, bool bf16)
{
    const uint8_t *bytes = call->at[ROLE_X];
    const float *floats = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];

    if (call->op->source == ELEMENT_U8) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            store(y, first + i, ((float)bytes[first + i] - mean[i]) / std[i], bf16);
    } else {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            store(y, first + i, (floats[first + i] - mean[i]) / std[i], bf16);
    }
}

INLINE void input(const struct cpu_call *call, bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const size_t count = call->end * channels;
    const float *mean = call->at[ROLE_MEAN];
    const float *std = call->at[ROLE_STD];
    float repeated_mean[CHANNEL_BLOCK];
    float repeated_std[CHANNEL_BLOCK];
    size_t stride = channels;

    /* One or three channels would not fill a vector, so take several pixels at a time. */
    if (channels <= CHANNEL_BLOCK / 32) {
        stride = 32 * channels;
        for (size_t i = 0; i < stride; i++) {
            repeated_mean[i] = mean[i % channels];
            repeated_std[i] = std[i % channels];
        }
        mean = repeated_mean;
        std = repeated_std;
    }

    for (size_t first = call->first * channels; first < count; first += stride)
        standardise(call, first, MIN_OF(stride, count - first), mean, std, bf16);
}

CPU_KERNEL(cpu_input, input)
