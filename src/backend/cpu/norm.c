/* Batch norm, fused with a residual add, ReLU and a 2x2 max pool: two passes over the input. */
#include "backend/cpu/kernel.h"

#include <math.h>

/* y = (x - mean) * scale + bias, for a block of channels. */
struct block {
    int first;
    int width;
    float mean[CHANNEL_BLOCK];
    float scale[CHANNEL_BLOCK];
    float bias[CHANNEL_BLOCK];
};

/* Sums of squares lose a variance that is small beside the mean, so they are taken around an
 * estimate of the mean, from pixels spread over the slot. */
INLINE void estimate_mean(const struct cpu_call *call, struct block *block, bool bf16)
{
    enum {
        PROBES = 17
    };
    const size_t pixels = extent_pixels(call->op->in);

    for (int c = 0; c < block->width; c++)
        block->mean[c] = 0;
    for (size_t probe = 0; probe < PROBES; probe++) {
        const size_t start = probe * pixels / PROBES * (size_t)call->op->in.channels;

        for (int c = 0; c < block->width; c++)
            block->mean[c] += load(call->at[ROLE_X], start + block->first + c, bf16) / PROBES;
    }
}

/* Leaves the inverse deviations in `scale`. */
INLINE void measure(const struct cpu_call *call, struct block *block, bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const size_t pixels = extent_pixels(call->op->in);
    const int width = block->width;
    const void *x = call->at[ROLE_X];
    float *batch_mean = call->at[ROLE_BATCH_MEAN];
    float *batch_variance = call->at[ROLE_BATCH_VARIANCE];
    struct channel_sums sums = {0};
    struct channel_sums squares = {0};

    estimate_mean(call, block, bf16);
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        const size_t start = pixel * channels + (size_t)block->first;

#pragma omp simd
        for (int c = 0; c < width; c++) {
            const float offset = load(x, start + c, bf16) - block->mean[c];

            sums.run[c] += offset;
            squares.run[c] += offset * offset;
        }
        close_run(&sums, width, pixel, pixels);
        close_run(&squares, width, pixel, pixels);
    }

    for (int c = 0; c < width; c++) {
        const double count = (double)pixels;
        const double offset = sums.total[c] / count;
        const double spread = squares.total[c] / count - offset * offset;
        const double variance = spread < 0 ? 0 : spread;
        const size_t channel = (size_t)block->first + (size_t)c;

        block->mean[c] = (float)(block->mean[c] + offset);
        block->scale[c] = (float)(1 / sqrt(variance + call->op->epsilon));
        batch_mean[channel] = block->mean[c];
        batch_variance[channel] = (float)(variance * count / MAX_OF(count - 1, 1));
    }
}

INLINE void recall(const struct cpu_call *call, struct block *block)
{
    const float *mean = call->at[ROLE_MEAN];
    const float *variance = call->at[ROLE_VARIANCE];

    for (int c = 0; c < block->width; c++) {
        block->mean[c] = mean[block->first + c];
        block->scale[c] = 1 / sqrtf(variance[block->first + c] + call->op->epsilon);
    }
}

INLINE void save(const struct cpu_call *call, const struct block *block)
{
    float *saved = (float *)call->at[ROLE_SAVED] + block->first;

    memcpy(saved, block->mean, (size_t)block->width * sizeof *saved);
    memcpy(saved + call->op->in.channels, block->scale, (size_t)block->width * sizeof *saved);
}

INLINE float normalised(const struct block *block, const void *x, size_t start, int c, bool bf16)
{
    return (load(x, start + c, bf16) - block->mean[c]) * block->scale[c] + block->bias[c];
}

INLINE void apply(const struct cpu_call *call, const struct block *block, bool with_skip, bool bf16)
{
    const size_t count = extent_count(call->op->in);
    const float floor = call->op->relu ? 0 : -INFINITY;
    const int width = block->width;
    const void *x = call->at[ROLE_X];
    const void *skip = call->at[ROLE_SKIP];
    void *y = call->at[ROLE_Y];

    for (size_t start = (size_t)block->first; start < count; start += call->op->in.channels) {
#pragma omp simd
        for (int c = 0; c < width; c++) {
            float value = normalised(block, x, start, c, bf16);

            if (with_skip)
                value += load(skip, start + c, bf16);
            store(y, start + c, at_least(value, floor), bf16);
        }
    }
}

/* `from` is where the window begins in X, and `to` the pixel in Y. */
INLINE void pool_window(const struct cpu_call *call, const struct block *block, size_t from,
                        size_t to, bool bf16)
{
    const size_t right = (size_t)call->op->in.channels;
    const size_t down = right * (size_t)call->op->in.width;
    const float floor = call->op->relu ? 0 : -INFINITY;
    const int width = block->width;
    const void *x = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];
    uint8_t *choice = call->at[ROLE_CHOICE];

#pragma omp simd
    for (int c = 0; c < width; c++) {
        const float top_left = normalised(block, x, from, c, bf16);
        const float top_right = normalised(block, x, from + right, c, bf16);
        const float bottom_left = normalised(block, x, from + down, c, bf16);
        const float bottom_right = normalised(block, x, from + down + right, c, bf16);
        const int right_wins_top = top_right > top_left;
        const int right_wins_bottom = bottom_right > bottom_left;
        const float top = pick(right_wins_top, top_right, top_left);
        const float bottom = pick(right_wins_bottom, bottom_right, bottom_left);
        const int bottom_wins = bottom > top;

        store(y, to + c, at_least(pick(bottom_wins, bottom, top), floor), bf16);
        choice[to + c] = (uint8_t)(2 * bottom_wins + ((bottom_wins & right_wins_bottom) |
                                                      (~bottom_wins & right_wins_top)));
    }
}

INLINE void apply_and_pool(const struct cpu_call *call, const struct block *block, bool bf16)
{
    const struct extent in = call->op->in;
    const struct extent out = call->op->out;
    size_t to = (size_t)block->first;

    for (size_t sample = 0; sample < (size_t)out.samples; sample++) {
        for (size_t row = 0; row < (size_t)out.height; row++) {
            size_t from = (sample * in.height + 2 * row) * in.width * in.channels + block->first;

            for (int column = 0; column < out.width; column++) {
                pool_window(call, block, from, to, bf16);
                from += 2 * (size_t)in.channels;
                to += (size_t)in.channels;
            }
        }
    }
}

INLINE void norm(const struct cpu_call *call, bool bf16)
{
    const int channels = call->op->in.channels;
    const float *weight = call->at[ROLE_WEIGHT];
    const float *bias = call->at[ROLE_BIAS];
    struct block block = {0};

    for (; block.first < channels; block.first += CHANNEL_BLOCK) {
        block.width = MIN_OF(CHANNEL_BLOCK, channels - block.first);
        if (call->training && !call->op->frozen)
            measure(call, &block, bf16);
        else
            recall(call, &block);
        if (call->training)
            save(call, &block);

        for (int c = 0; c < block.width; c++) {
            block.scale[c] *= weight[block.first + c];
            block.bias[c] = bias[block.first + c];
        }

        if (call->op->pool)
            apply_and_pool(call, &block, bf16);
        else if (call->at[ROLE_SKIP])
            apply(call, &block, true, bf16);
        else
            apply(call, &block, false, bf16);
    }
}

CPU_KERNEL(cpu_norm, norm)
