/* Average pooling over any window, and its gradient. */
#include "backend/cpu/window.h"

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

    for (size_t index = call->first; index < call->end; index++) {
        for (int first = 0; first < channels; first += CHANNEL_BLOCK)
            average_block(call, index, first, MIN_OF(CHANNEL_BLOCK, channels - first), bf16);
    }
}

CPU_KERNEL(cpu_average_pool, average_pool)

/* Gathers from each window that holds the pixel, so that bf16 is rounded once. */
INLINE void unpool_block(const struct cpu_call *call, size_t index, int first, bool bf16)
{
    const struct op *op = call->op;
    const int width = MIN_OF(CHANNEL_BLOCK, op->in.channels - first);
    const struct pixel pixel = pixel_at(op->in, index);
    const struct span rows = span_of(&op->window, 0, pixel.row, op->out.height);
    const struct span columns = span_of(&op->window, 1, pixel.column, op->out.width);
    const float share = 1 / ((float)op->window.size[0] * (float)op->window.size[1]);
    const void *dy = call->at[ROLE_DY];
    void *dx = call->at[ROLE_DX];
    float sums[CHANNEL_BLOCK];

    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int row = rows.first; row <= rows.last; row++) {
        for (int column = columns.first; column <= columns.last; column++) {
            const size_t from = (size_t)start_of(op->out, pixel.sample, row, column) + first;

#pragma omp simd
            for (int c = 0; c < width; c++)
                sums[c] += load(dy, from + c, bf16);
        }
    }

#pragma omp simd
    for (int c = 0; c < width; c++)
        store(dx, index * (size_t)op->in.channels + first + c, sums[c] * share, bf16);
}

INLINE void average_pool_back(const struct cpu_call *call, bool bf16)
{
    for (size_t index = call->first; index < call->end; index++) {
        for (int first = 0; first < call->op->in.channels; first += CHANNEL_BLOCK)
            unpool_block(call, index, first, bf16);
    }
}

CPU_KERNEL(cpu_average_pool_back, average_pool_back)
