/* Batch norm, fused with a residual add, ReLU and a 2x2 max pool: two passes over the input. */
#include "backend/cpu/norm.h"

#include <math.h>

/* y = (x - mean) * scale + bias, for a block of channels. */
struct block {
    int first;
    int width;
    float mean[NORM_BLOCK];
    float scale[NORM_BLOCK];
    float bias[NORM_BLOCK];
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

INLINE void sum_group(const struct cpu_call *call, struct stretch stretch, int width,
                      const float *mean, float *all_sums, float *all_squares, bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const void *x = call->at[ROLE_X];
    vector sums[GROUP_VECTORS];
    vector squares[GROUP_VECTORS];

    clear_sums(sums);
    clear_sums(squares);
    for (size_t pixel = 0, at = stretch.from; pixel < stretch.pixels; pixel++, at += channels) {
        EACH_VECTOR (c, width) {
            const vector offset = load_vector(x, at + c, width - c, bf16) - vector_at(mean + c);

            sums[c / VECTOR_WIDTH] += offset;
            squares[c / VECTOR_WIDTH] += offset * offset;
        }
    }
    add_sums(all_sums, sums, width);
    add_sums(all_squares, squares, width);
}

/* Leaves the inverse deviations in `scale`. */
INLINE void measure(const struct cpu_call *call, struct block *block, bool bf16)
{
    const size_t pixels = extent_pixels(call->op->in);
    const int width = block->width;
    struct sweep sweep = sweep_begin(call->op, false, block->first);
    float *batch_mean = call->at[ROLE_BATCH_MEAN];
    float *batch_variance = call->at[ROLE_BATCH_VARIANCE];
    struct norm_sums sums;
    struct norm_sums squares;

    begin_sums(&sums, width);
    begin_sums(&squares, width);
    estimate_mean(call, block, bf16);
    for (struct stretch stretch; sweep_next(&sweep, &stretch);) {
        EACH_GROUP(first, group, width,
                   sum_group(call, group_of(stretch, first), group, block->mean + first,
                             sums.run + first, squares.run + first, bf16));
        if (sweep_ends_run(&sweep)) {
            end_run(sums.run, sums.total, width);
            end_run(squares.run, squares.total, width);
        }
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

INLINE void restore(const struct cpu_call *call, struct block *block)
{
    const float *saved = (const float *)call->at[ROLE_SAVED] + block->first;

    memcpy(block->mean, saved, (size_t)block->width * sizeof *saved);
    memcpy(block->scale, saved + call->op->in.channels, (size_t)block->width * sizeof *saved);
}

INLINE vector normalised(const struct block *block, int channel, vector x)
{
    return normalise(x, block->mean + channel, block->scale + channel, block->bias + channel);
}

INLINE void apply_group(const struct cpu_call *call, const struct block *block,
                        struct stretch stretch, int width, bool with_skip, bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const vector floor = vector_full_of(call->op->relu ? 0 : -INFINITY);
    const void *x = call->at[ROLE_X];
    const void *skip = call->at[ROLE_SKIP];
    void *y = call->at[ROLE_Y];

    for (size_t pixel = 0, at = stretch.to; pixel < stretch.pixels; pixel++, at += channels) {
        EACH_VECTOR (c, width) {
            vector value =
                normalised(block, stretch.channel + c, load_vector(x, at + c, width - c, bf16));

            if (with_skip)
                value += load_vector(skip, at + c, width - c, bf16);
            store_vector(y, at + c, width - c, vector_at_least(value, floor), bf16);
        }
    }
}

INLINE void pool_group(const struct cpu_call *call, const struct block *block,
                       struct stretch stretch, int width, bool bf16)
{
    const size_t right = (size_t)call->op->in.channels;
    const size_t down = right * (size_t)call->op->in.width;
    const size_t corners[] = {0, right, down, down + right};
    const vector floor = vector_full_of(call->op->relu ? 0 : -INFINITY);
    const void *x = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];
    uint8_t *choice = call->at[ROLE_CHOICE];
    int32_t places[GROUP];

    for (size_t pixel = 0; pixel < stretch.pixels; pixel++) {
        const size_t from = stretch.from + 2 * pixel * right;
        const size_t to = stretch.to + pixel * right;

        EACH_VECTOR (c, width) {
            vector window[COUNT_OF(corners)];

            UNROLLED
            for (size_t i = 0; i < COUNT_OF(corners); i++)
                window[i] = normalised(block, stretch.channel + c,
                                       load_vector(x, from + corners[i] + c, width - c, bf16));

            const integers top_right = outdoes(window[1], window[0]);
            const integers bottom_right = outdoes(window[3], window[2]);
            const vector top = pick_vector(top_right, window[1], window[0]);
            const vector bottom = pick_vector(bottom_right, window[3], window[2]);
            const integers lower = outdoes(bottom, top);

            store_vector(y, to + c, width - c,
                         vector_at_least(pick_vector(lower, bottom, top), floor), bf16);
            *(integers *)(places + c) = pick_integers(lower, 2 - bottom_right, -top_right);
        }
        store_choices(choice + to, places, width);
    }
}

INLINE void apply(const struct cpu_call *call, const struct block *block, bool bf16)
{
    struct sweep sweep = sweep_begin(call->op, call->op->pool, block->first);

    for (struct stretch stretch; sweep_next(&sweep, &stretch);) {
        if (call->op->pool)
            EACH_GROUP(first, width, block->width,
                       pool_group(call, block, group_of(stretch, first), width, bf16));
        else if (call->at[ROLE_SKIP])
            EACH_GROUP(first, width, block->width,
                       apply_group(call, block, group_of(stretch, first), width, true, bf16));
        else
            EACH_GROUP(first, width, block->width,
                       apply_group(call, block, group_of(stretch, first), width, false, bf16));
    }
}

INLINE void norm(const struct cpu_call *call, bool bf16)
{
    const int channels = call->op->in.channels;
    const float *weight = call->at[ROLE_WEIGHT];
    const float *bias = call->at[ROLE_BIAS];
    struct block block;

    for (block.first = 0; block.first < channels; block.first += NORM_BLOCK) {
        block.width = MIN_OF(NORM_BLOCK, channels - block.first);
        for (int c = block.width; c % VECTOR_WIDTH != 0; c++)
            block.mean[c] = block.scale[c] = block.bias[c] = 0;

        if (call->op->repeats)
            restore(call, &block);
        else if (call->training && !call->op->frozen)
            measure(call, &block, bf16);
        else
            recall(call, &block);
        if (call->training)
            save(call, &block);

        for (int c = 0; c < block.width; c++) {
            block.scale[c] *= weight[block.first + c];
            block.bias[c] = bias[block.first + c];
        }

        apply(call, &block, bf16);
    }
}

CPU_KERNEL_AS(VECTORISED_NARROWLY, cpu_norm, norm)
