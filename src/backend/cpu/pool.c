/* Max and average pooling over any window, and their gradients. */
#include "backend/cpu/kernel.h"

struct pixel {
    size_t sample;
    int row;
    int column;
};

INLINE struct pixel pixel_at(struct extent extent, size_t index)
{
    const size_t rows = index / (size_t)extent.width;

    return (struct pixel){rows / (size_t)extent.height, (int)(rows % (size_t)extent.height),
                          (int)(index % (size_t)extent.width)};
}

/* Where the pixel's channels begin, or -1 if it lies outside. */
INLINE ptrdiff_t start_of(struct extent extent, size_t sample, int row, int column)
{
    if (row < 0 || row >= extent.height || column < 0 || column >= extent.width)
        return -1;
    return (((ptrdiff_t)sample * extent.height + row) * extent.width + column) * extent.channels;
}

INLINE void pool_place(const struct cpu_call *call, size_t from, size_t to, int place, bool first,
                       bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const void *x = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];
    uint8_t *choice = call->at[ROLE_CHOICE];

#pragma omp simd
    for (size_t c = 0; c < channels; c++) {
        const float value = load(x, from + c, bf16);
        const float best = load(y, to + c, bf16);
        const uint8_t best_place = choice[to + c];
        const bool wins = first | (value > best);

        store(y, to + c, wins ? value : best, bf16);
        choice[to + c] = wins ? (uint8_t)place : best_place;
    }
}

INLINE void max_pool(const struct cpu_call *call, bool bf16)
{
    const struct op *op = call->op;
    const struct window window = op->window;

    for (size_t index = 0; index < extent_pixels(op->out); index++) {
        const struct pixel pixel = pixel_at(op->out, index);
        const int top = pixel.row * window.stride[0] - window.padding[0];
        const int left = pixel.column * window.stride[1] - window.padding[1];
        bool first = true;

        for (int i = 0; i < window.size[0]; i++) {
            for (int j = 0; j < window.size[1]; j++) {
                const ptrdiff_t from = start_of(op->in, pixel.sample, top + i * window.dilation[0],
                                                left + j * window.dilation[1]);

                if (from < 0)
                    continue;
                pool_place(call, (size_t)from, index * (size_t)op->in.channels,
                           i * window.size[1] + j, first, bf16);
                first = false;
            }
        }
    }
}

CPU_KERNEL(cpu_max_pool, max_pool)

INLINE void average_block(const struct cpu_call *call, size_t index, int first, int width,
                          bool bf16)
{
    const struct op *op = call->op;
    const struct window window = op->window;
    const struct pixel pixel = pixel_at(op->out, index);
    const int top = pixel.row * window.stride[0] - window.padding[0];
    const int left = pixel.column * window.stride[1] - window.padding[1];
    const size_t places = (size_t)window.size[0] * (size_t)window.size[1];
    const void *x = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];
    struct channel_sums sums;
    size_t place = 0;

    memset(sums.run, 0, (size_t)width * sizeof *sums.run);
    memset(sums.total, 0, (size_t)width * sizeof *sums.total);
    for (int i = 0; i < window.size[0]; i++) {
        for (int j = 0; j < window.size[1]; j++) {
            const ptrdiff_t from = start_of(op->in, pixel.sample, top + i, left + j);

            if (from >= 0) {
#pragma omp simd
                for (int c = 0; c < width; c++)
                    sums.run[c] += load(x, (size_t)from + first + c, bf16);
            }
            close_run(&sums, width, place++, places);
        }
    }

#pragma omp simd
    for (int c = 0; c < width; c++)
        store(y, index * (size_t)op->in.channels + first + c, (float)sums.total[c] / (float)places,
              bf16);
}

INLINE void average_pool(const struct cpu_call *call, bool bf16)
{
    const int channels = call->op->in.channels;

    for (size_t index = 0; index < extent_pixels(call->op->out); index++) {
        for (int first = 0; first < channels; first += CHANNEL_BLOCK)
            average_block(call, index, first, MIN_OF(CHANNEL_BLOCK, channels - first), bf16);
    }
}

CPU_KERNEL(cpu_average_pool, average_pool)

/* The outputs along one axis whose windows span an input. */
struct span {
    int first;
    int last;
};

INLINE struct span span_of(const struct window *window, int axis, int input, int outputs)
{
    const int padded = input + window->padding[axis];
    const int beyond = padded - (window->size[axis] - 1) * window->dilation[axis];

    return (struct span){DIVIDE_UP(MAX_OF(beyond, 0), window->stride[axis]),
                         MIN_OF(padded / window->stride[axis], outputs - 1)};
}

/* The input's place along one axis in such an output's window; -1 in a gap of the dilation. */
INLINE int place_of(const struct window *window, int axis, int input, int output)
{
    const int reach = input + window->padding[axis] - output * window->stride[axis];

    if (window->dilation[axis] <= 1)
        return reach;
    return reach % window->dilation[axis] == 0 ? reach / window->dilation[axis] : -1;
}

/* Gathers from each window that holds the pixel, so that bf16 is rounded once. */
INLINE void unpool_block(const struct cpu_call *call, size_t index, int first, bool average,
                         bool bf16)
{
    const struct op *op = call->op;
    const int width = MIN_OF(CHANNEL_BLOCK, op->in.channels - first);
    const struct pixel pixel = pixel_at(op->in, index);
    const struct span rows = span_of(&op->window, 0, pixel.row, op->out.height);
    const struct span columns = span_of(&op->window, 1, pixel.column, op->out.width);
    const float share = average ? 1 / ((float)op->window.size[0] * (float)op->window.size[1]) : 1;
    const void *dy = call->at[ROLE_DY];
    const uint8_t *choice = call->at[ROLE_CHOICE];
    void *dx = call->at[ROLE_DX];
    float sums[CHANNEL_BLOCK];

    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int row = rows.first; row <= rows.last; row++) {
        for (int column = columns.first; column <= columns.last; column++) {
            const int down = place_of(&op->window, 0, pixel.row, row);
            const int across = place_of(&op->window, 1, pixel.column, column);
            const int place = down * op->window.size[1] + across;
            const size_t from = (size_t)start_of(op->out, pixel.sample, row, column) + first;

            if (down < 0 || across < 0)
                continue;
#pragma omp simd
            for (int c = 0; c < width; c++) {
                const float gradient = load(dy, from + c, bf16);

                sums[c] += average || choice[from + c] == place ? gradient : 0;
            }
        }
    }

#pragma omp simd
    for (int c = 0; c < width; c++)
        store(dx, index * (size_t)op->in.channels + first + c, sums[c] * share, bf16);
}

INLINE void unpool(const struct cpu_call *call, bool average, bool bf16)
{
    for (size_t index = 0; index < extent_pixels(call->op->in); index++) {
        for (int first = 0; first < call->op->in.channels; first += CHANNEL_BLOCK)
            unpool_block(call, index, first, average, bf16);
    }
}

INLINE void max_pool_back(const struct cpu_call *call, bool bf16)
{
    unpool(call, false, bf16);
}

CPU_KERNEL(cpu_max_pool_back, max_pool_back)

INLINE void average_pool_back(const struct cpu_call *call, bool bf16)
{
    unpool(call, true, bf16);
}

CPU_KERNEL(cpu_average_pool_back, average_pool_back)
