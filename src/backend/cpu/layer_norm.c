/* Layer norm and its gradient, a pixel at a time while it is in cache. */
#include "backend/cpu/arithmetic.h"

#include <math.h>

INLINE void layer_norm(const struct cpu_call *call, bool bf16)
{
    const size_t pixels = extent_pixels(call->op->in);
    const size_t channels = (size_t)call->op->in.channels;
    const float *weight = call->at[ROLE_WEIGHT];
    const float *bias = call->at[ROLE_BIAS];
    const void *x = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];
    float *means = call->at[ROLE_SAVED];
    float *inverses = means + pixels;

    for (size_t pixel = call->first; pixel < call->end; pixel++) {
        const size_t start = pixel * channels;
        float sums[LANES] = {0};
        float squares[LANES] = {0};

        BY_LANE(c, lane, channels, sums[lane] += load(x, start + c, bf16));
        const float mean = call->op->uncentred ? 0 : fold(sums, false) / (float)channels;

        BY_LANE(c, lane, channels, {
            const float centred = load(x, start + c, bf16) - mean;

            squares[lane] += centred * centred;
        });
        const float inverse = 1 / sqrtf(fold(squares, false) / (float)channels + call->op->epsilon);

#pragma omp simd
        for (size_t c = 0; c < channels; c++)
            store(y, start + c, (load(x, start + c, bf16) - mean) * inverse * weight[c] + bias[c],
                  bf16);
        means[pixel] = mean;
        inverses[pixel] = inverse;
    }
}

CPU_KERNEL(cpu_layer_norm, layer_norm)

INLINE void input_gradient(const struct cpu_call *call, size_t pixel, float mean, float inverse,
                           bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const size_t start = pixel * channels;
    const float *weight = call->at[ROLE_WEIGHT];
    const void *x = call->at[ROLE_X];
    const void *dy = call->at[ROLE_DY];
    void *dx = call->at[ROLE_DX];
    float gradients[LANES] = {0};
    float products[LANES] = {0};

    BY_LANE(c, lane, channels, {
        const float gradient = load(dy, start + c, bf16) * weight[c];

        gradients[lane] += gradient;
        products[lane] += gradient * (load(x, start + c, bf16) - mean);
    });
    const float offset = call->op->uncentred ? 0 : fold(gradients, false) / (float)channels;
    const float slope = fold(products, false) / (float)channels * inverse * inverse;

#pragma omp simd
    for (size_t c = 0; c < channels; c++) {
        const float gradient = load(dy, start + c, bf16) * weight[c];
        const float centred = load(x, start + c, bf16) - mean;

        store(dx, start + c, (gradient - offset - centred * slope) * inverse, bf16);
    }
}

/* The pass over the first block of channels writes DX too. */
INLINE void layer_norm_back_block(const struct cpu_call *call, int first, bool bf16)
{
    const int width = MIN_OF(CHANNEL_BLOCK, call->op->in.channels - first);
    const size_t pixels = extent_pixels(call->op->in);
    const float *saved = call->at[ROLE_SAVED];
    const void *x = call->at[ROLE_X];
    const void *dy = call->at[ROLE_DY];
    struct channel_sums weights = {0};
    struct channel_sums biases = {0};

    for (size_t pixel = call->first; pixel < call->end; pixel++) {
        const size_t start = pixel * (size_t)call->op->in.channels + (size_t)first;
        const float mean = saved[pixel];
        const float inverse = saved[pixels + pixel];

        if (first == 0)
            input_gradient(call, pixel, mean, inverse, bf16);
#pragma omp simd
        for (int c = 0; c < width; c++) {
            const float gradient = load(dy, start + c, bf16);

            weights.run[c] += gradient * ((load(x, start + c, bf16) - mean) * inverse);
            biases.run[c] += gradient;
        }
        close_run(&weights, width, pixel, call->end);
        close_run(&biases, width, pixel, call->end);
    }
    store_sums(call->at[ROLE_DWEIGHT], first, width, &weights);
    store_sums(call->at[ROLE_DBIAS], first, width, &biases);
}

INLINE void layer_norm_back(const struct cpu_call *call, bool bf16)
{
    for (int first = 0; first < call->op->in.channels; first += CHANNEL_BLOCK)
        layer_norm_back_block(call, first, bf16);
}

CPU_KERNEL(cpu_layer_norm_back, layer_norm_back)
