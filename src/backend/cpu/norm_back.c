/* The gradient of the fused batch norm: one pass for its two sums, and one for the input's. */
#include "backend/cpu/kernel.h"

/* dx = gradient * scale - (x - mean) * slope - offset, for a block of channels. */
struct block {
    int first;
    int width;
    float mean[CHANNEL_BLOCK];
    float scale[CHANNEL_BLOCK];
    float slope[CHANNEL_BLOCK];
    float offset[CHANNEL_BLOCK];
    struct channel_sums gradients;
    struct channel_sums products; /* of the gradient and x - mean */
};

/* The operands as values, which stores cannot be taken to change. */
struct tensors {
    const void *x;
    const void *y;
    const void *dy;
    const uint8_t *choice;
    void *dx;
    void *dskip;
    size_t right; /* from a pixel of X to its neighbours */
    size_t down;
    bool relu;
    bool bf16;
};

INLINE float gradient_at(struct tensors tensors, size_t index)
{
    const float arriving = load(tensors.dy, index, tensors.bf16);

    return tensors.relu ? pick(load(tensors.y, index, tensors.bf16) > 0, arriving, 0) : arriving;
}

INLINE void store_dx(struct tensors tensors, const struct block *block, size_t start, int c,
                     float scaled_gradient)
{
    const float centred = load(tensors.x, start + c, tensors.bf16) - block->mean[c];

    store(tensors.dx, start + c, scaled_gradient - centred * block->slope[c] - block->offset[c],
          tensors.bf16);
}

INLINE void sum_pixel(struct tensors tensors, struct block *block, size_t start)
{
    const int width = block->width;

#pragma omp simd
    for (int c = 0; c < width; c++) {
        const float gradient = gradient_at(tensors, start + c);
        const float x = load(tensors.x, start + c, tensors.bf16);

        block->gradients.run[c] += gradient;
        block->products.run[c] += gradient * (x - block->mean[c]);
    }
}

/* `from` is where the window begins in X, and `to` the pixel in Y. */
INLINE void sum_window(struct tensors tensors, struct block *block, size_t from, size_t to)
{
    const int width = block->width;

#pragma omp simd
    for (int c = 0; c < width; c++) {
        const float gradient = gradient_at(tensors, to + c);
        const int place = tensors.choice[to + c];
        const float top_left = load(tensors.x, from + c, tensors.bf16);
        const float top_right = load(tensors.x, from + tensors.right + c, tensors.bf16);
        const float bottom_left = load(tensors.x, from + tensors.down + c, tensors.bf16);
        const float bottom_right =
            load(tensors.x, from + tensors.down + tensors.right + c, tensors.bf16);
        const float top = pick(place == 0, top_left, top_right);
        const float bottom = pick(place == 2, bottom_left, bottom_right);

        block->gradients.run[c] += gradient;
        block->products.run[c] += gradient * (pick(place < 2, top, bottom) - block->mean[c]);
    }
}

INLINE void spread_pixel(struct tensors tensors, const struct block *block, size_t start)
{
    const int width = block->width;

#pragma omp simd
    for (int c = 0; c < width; c++)
        store_dx(tensors, block, start, c, gradient_at(tensors, start + c) * block->scale[c]);

    if (!tensors.dskip)
        return;
#pragma omp simd
    for (int c = 0; c < width; c++)
        store(tensors.dskip, start + c, gradient_at(tensors, start + c), tensors.bf16);
}

INLINE void spread_window(struct tensors tensors, const struct block *block, size_t from, size_t to)
{
    const int width = block->width;

#pragma omp simd
    for (int c = 0; c < width; c++) {
        const float scaled = gradient_at(tensors, to + c) * block->scale[c];
        const int place = tensors.choice[to + c];

        store_dx(tensors, block, from, c, pick(place == 0, scaled, 0));
        store_dx(tensors, block, from + tensors.right, c, pick(place == 1, scaled, 0));
        store_dx(tensors, block, from + tensors.down, c, pick(place == 2, scaled, 0));
        store_dx(tensors, block, from + tensors.down + tensors.right, c,
                 pick(place == 3, scaled, 0));
    }
}

/* An odd last row or column reaches the loss only through the statistics. */
INLINE void spread_outside_windows(const struct op *op, struct tensors tensors,
                                   const struct block *block)
{
    for (size_t row = 0; row < (size_t)op->in.samples * (size_t)op->in.height; row++) {
        const bool pooled = row % (size_t)op->in.height < 2 * (size_t)op->out.height;

        for (int column = pooled ? 2 * op->out.width : 0; column < op->in.width; column++) {
            const size_t start = row * tensors.down + column * tensors.right + block->first;

            for (int c = 0; c < block->width; c++)
                store_dx(tensors, block, start, c, 0);
        }
    }
}

/* One pass over the pixels of Y. */
INLINE void sweep(const struct op *op, struct tensors tensors, struct block *block, bool summing)
{
    const size_t pixels = extent_pixels(op->out);
    size_t pixel = 0;

    for (size_t sample = 0; sample < (size_t)op->out.samples; sample++) {
        for (size_t row = 0; row < (size_t)op->out.height; row++) {
            size_t from = (sample * op->in.height + 2 * row) * tensors.down + block->first;

            for (int column = 0; column < op->out.width; column++, pixel++) {
                const size_t to = pixel * tensors.right + (size_t)block->first;

                if (summing && op->pool)
                    sum_window(tensors, block, from, to);
                else if (summing)
                    sum_pixel(tensors, block, to);
                else if (op->pool)
                    spread_window(tensors, block, from, to);
                else
                    spread_pixel(tensors, block, to);

                if (summing) {
                    close_run(&block->gradients, block->width, pixel, pixels);
                    close_run(&block->products, block->width, pixel, pixels);
                }
                from += 2 * tensors.right;
            }
        }
    }
}

INLINE void norm_back_block(const struct cpu_call *call, struct tensors tensors, int first)
{
    const struct op *op = call->op;
    const double count = (double)extent_pixels(op->in);
    const float *weight = (const float *)call->at[ROLE_WEIGHT] + first;
    const float *mean = (const float *)call->at[ROLE_SAVED] + first;
    const float *inverse_deviation = mean + op->in.channels;
    struct block block = {.first = first, .width = MIN_OF(CHANNEL_BLOCK, op->in.channels - first)};

    memcpy(block.mean, mean, (size_t)block.width * sizeof *mean);
    if (!op->frozen || call->at[ROLE_DWEIGHT] || call->at[ROLE_DBIAS])
        sweep(op, tensors, &block, true);

    for (int c = 0; c < block.width; c++) {
        block.products.total[c] *= inverse_deviation[c];
        block.scale[c] = weight[c] * inverse_deviation[c];
        if (op->frozen)
            continue;
        block.slope[c] =
            (float)(block.products.total[c] / count * inverse_deviation[c] * block.scale[c]);
        block.offset[c] = (float)(block.gradients.total[c] / count * block.scale[c]);
    }
    store_sums(call->at[ROLE_DWEIGHT], first, block.width, &block.products);
    store_sums(call->at[ROLE_DBIAS], first, block.width, &block.gradients);

    sweep(op, tensors, &block, false);
    if (op->pool)
        spread_outside_windows(op, tensors, &block);
}

INLINE struct tensors tensors_of(const struct cpu_call *call, bool relu, bool bf16)
{
    return (struct tensors){
        .x = call->at[ROLE_X],
        .y = call->at[ROLE_Y],
        .dy = call->at[ROLE_DY],
        .choice = call->at[ROLE_CHOICE],
        .dx = call->at[ROLE_DX],
        .dskip = call->at[ROLE_DSKIP],
        .right = (size_t)call->op->in.channels,
        .down = (size_t)call->op->in.channels * (size_t)call->op->in.width,
        .relu = relu,
        .bf16 = bf16,
    };
}

INLINE void norm_back(const struct cpu_call *call, bool bf16)
{
    for (int first = 0; first < call->op->in.channels; first += CHANNEL_BLOCK) {
        if (call->op->relu)
            norm_back_block(call, tensors_of(call, true, bf16), first);
        else
            norm_back_block(call, tensors_of(call, false, bf16), first);
    }
}

CPU_KERNEL(cpu_norm_back, norm_back)
