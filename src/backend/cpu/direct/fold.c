/* The data gradient as the transpose of the forward pass: DY times the weights gives a window for
 * each pixel, and those are added onto DX in the order of the pixels. */
#include "backend/cpu/block.h"
#include "backend/cpu/direct.h"
#include "backend/cpu/matrix.h"
#include "backend/cpu/pieces.h"

enum {
    WINDOWS_FLOATS = 1 << 20, /* that are made at a time, */
    MIN_PIXELS = 64,          /* unless they would be for fewer pixels */

    /* In multiply-adds, for a float of a window and for a row of one. */
    FLOAT_COST = 12,
    ROW_COST = 500
};

/* Windows in the shared work space. Each piece adds some channels of all of them. */
struct batch {
    struct range pixels;
    size_t pieces;
};

static size_t window_floats(const struct op *op)
{
    return op_window_places(op) * (size_t)op->in.channels;
}

/* The other way multiplies the padding around DY too, and has a lane for each channel of DX. */
bool fold_suits(const struct op *op)
{
    const struct window *window = &op->window;
    const size_t rows = op_window_places(op) / (size_t)window->size[1];
    const double outputs = op->out.channels;
    const double strides = (double)op_depth(op).stride * window->stride[0] * window->stride[1];
    const int lanes = ROUND_UP(op->in.channels, LINE / 2);
    const size_t floats = ROUND_UP(window_floats(op), LINE);
    const double by_phases =
        (double)extent_pixels(op->in) * (double)op_window_places(op) / strides * outputs * lanes;
    const double by_folding = (double)extent_pixels(op->out) *
                              ((double)floats * (outputs + FLOAT_COST) + (double)rows * ROW_COST);

    return 1.25 * by_folding < by_phases;
}

static size_t batch_pixels(const struct op *op)
{
    return block_size(extent_pixels(op->out),
                      MAX_OF(WINDOWS_FLOATS / window_floats(op), MIN_PIXELS), 1);
}

struct room fold_room(const struct op *op)
{
    return (struct room){MATRIX_WORK_BYTES, batch_pixels(op) * window_floats(op) * sizeof(float)};
}

INLINE void add_run(float *to, const float *from, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] += from[i];
}

/* A row of a window, which begins at column `left` of a row of DX. */
INLINE void add_row(const struct op *op, float *row, const float *from, ptrdiff_t left,
                    struct range channels)
{
    const ptrdiff_t all = op->in.channels;
    const ptrdiff_t gap = op->window.dilation[1];
    const ptrdiff_t first = DIVIDE_UP(MAX_OF(-left, 0), gap);
    const ptrdiff_t end =
        MIN_OF(op->window.size[1], DIVIDE_UP(MAX_OF(op->in.width - left, 0), gap));

    if (gap == 1 && channels.count == (size_t)all && first < end) {
        add_run(row + (left + first) * all, from + first * all, (size_t)((end - first) * all));
        return;
    }
    for (ptrdiff_t j = first; j < end; j++)
        add_run(row + (left + j * gap) * all + channels.first, from + j * all + channels.first,
                channels.count);
}

VECTORISED static void add_windows(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct batch *batch = context;
    const struct op *op = call->op;
    const struct window *window = &op->window;
    const struct depth depth = op_depth(op);
    const size_t all = (size_t)op->in.channels;
    const struct range channels = range_share(all, LINE, batch->pieces, piece);
    const float *from = call->shared;

    for (size_t pixel = batch->pixels.first; pixel < batch->pixels.first + batch->pixels.count;
         pixel++) {
        const ptrdiff_t rows = (ptrdiff_t)pixel / op->out.width;
        const ptrdiff_t sample = rows / op->out.height;
        const ptrdiff_t front = sample % depth.out_slices * depth.stride - depth.padding;
        const ptrdiff_t top = rows % op->out.height * window->stride[0] - window->padding[0];
        const ptrdiff_t left =
            (ptrdiff_t)pixel % op->out.width * window->stride[1] - window->padding[1];

        for (ptrdiff_t i = 0; i < (ptrdiff_t)depth.size * window->size[0]; i++) {
            const ptrdiff_t z = front + i / window->size[0] * depth.dilation;
            const ptrdiff_t y = top + i % window->size[0] * window->dilation[0];
            const ptrdiff_t row =
                (sample / depth.out_slices * depth.in_slices + z) * op->in.height + y;

            if (z >= 0 && z < depth.in_slices && y >= 0 && y < op->in.height)
                add_row(op, (float *)call->at[ROLE_DX] + (size_t)row * op->in.width * all, from,
                        left, channels);
            from += (size_t)window->size[1] * all;
        }
    }
}

void fold_run(const struct cpu_call *call)
{
    const struct op *op = call->op;
    const size_t pixels = extent_pixels(op->out);
    const size_t outputs = (size_t)op->out.channels;
    const size_t length = window_floats(op);
    struct batch batch = {
        .pieces = MIN_OF((size_t)call->team.size, DIVIDE_UP((size_t)op->in.channels, 4 * LINE))};

    cpu_clear(call, call->at[ROLE_DX], extent_count(op->in));
    for (; batch.pixels.first < pixels; batch.pixels.first += batch.pixels.count) {
        const float *dy = (const float *)call->at[ROLE_DY] + batch.pixels.first * outputs;

        batch.pixels.count = MIN_OF(batch_pixels(op), pixels - batch.pixels.first);
        matrix_share(call, &(struct matrix_product){batch.pixels.count,
                                                    length,
                                                    outputs,
                                                    {dy, outputs},
                                                    {call->at[ROLE_WEIGHT], length},
                                                    call->shared,
                                                    length});
        cpu_each_piece(call, batch.pieces, add_windows, &batch);
    }
}
