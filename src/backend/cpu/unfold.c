#include "backend/cpu/unfold.h"

#include "backend/cpu/matrix.h"

enum {
    MAX_ROWS = 512,
    MIN_ROWS = 32,     /* of a linear layer; with fewer, packing its weights does not pay */
    MIN_CHANNELS = 32, /* with fewer, copying costs more than the better product saves, */
    LONG_ROW = 128     /* except for the weight gradient of a window as large as a patch */
};

static bool is_forward(const struct op *op)
{
    return op->kind == OP_CONVOLUTION || op->kind == OP_LINEAR;
}

static bool is_for_data(const struct op *op)
{
    return op->kind == OP_CONVOLUTION_DATA || op->kind == OP_LINEAR_DATA;
}

/* Whether X is its own unfolding. */
static bool is_pointwise(const struct op *op)
{
    for (int axis = 0; axis < 2 && op_is_convolution(op); axis++) {
        if (op->window.size[axis] != 1 || op->window.stride[axis] != 1 ||
            op->window.padding[axis] != 0)
            return false;
    }
    return true;
}

static size_t row_length(const struct op *op)
{
    const size_t places =
        is_pointwise(op) ? 1 : (size_t)op->window.size[0] * (size_t)op->window.size[1];

    return places * (size_t)op->in.channels;
}

/* How many rows are taken at a time. */
static size_t batch_of(const struct op *op)
{
    const size_t rows = extent_pixels(op->out);

    return is_pointwise(op) ? rows : DIVIDE_UP(rows, DIVIDE_UP(rows, MAX_ROWS));
}

static bool suits(const struct op *op)
{
    if (op->kind == OP_LINEAR || op->kind == OP_LINEAR_DATA || op->kind == OP_LINEAR_WEIGHTS)
        return extent_pixels(op->out) >= MIN_ROWS;
    return op_is_convolution(op) && op->groups == 1 &&
           (op->in.channels >= MIN_CHANNELS ||
            (op->kind == OP_CONVOLUTION_WEIGHTS && row_length(op) >= LONG_ROW));
}

size_t unfold_bytes(const struct op *op)
{
    /* With AVX-512, oneDNN's own convolutions are as fast as its matrix products. */
    if (!matrix_has_kernel() || !suits(op))
        return 0;
    return MATRIX_WORK_BYTES +
           (is_pointwise(op) ? 0 : batch_of(op) * row_length(op) * sizeof(float));
}

/* Between a run of a row and the same of the image, which is NULL in the padding. */
INLINE void move_run(float *row, float *image, size_t count, bool back)
{
    if (back && image) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            image[i] += row[i];
    } else if (image) {
        memcpy(row, image, count * sizeof *row);
    } else if (!back) {
        memset(row, 0, count * sizeof *row);
    }
}

/* One line of a window, which begins at column `left` of a line of the image. */
INLINE void move_line(const struct op *op, float *row, float *line, int left, bool back)
{
    const size_t channels = (size_t)op->in.channels;
    const int size = op->window.size[1];

    if (line && op->window.dilation[1] == 1 && left >= 0 && left + size <= op->in.width) {
        move_run(row, line + left * channels, size * channels, back);
        return;
    }

    for (int j = 0; j < size; j++) {
        const int column = left + j * op->window.dilation[1];
        const bool inside = line && column >= 0 && column < op->in.width;

        move_run(row + j * channels, inside ? line + column * channels : NULL, channels, back);
    }
}

/* Fills the rows from the image or, `back`, adds them to it. */
VECTORISED static void move_rows(const struct op *op, float *rows, float *image, size_t first,
                                 size_t count, bool back)
{
    const struct window *window = &op->window;
    const size_t image_line = (size_t)op->in.width * (size_t)op->in.channels;

    for (size_t pixel = first; pixel < first + count; pixel++) {
        const size_t lines = pixel / (size_t)op->out.width;
        const size_t sample = lines / (size_t)op->out.height;
        const int top =
            (int)(lines % (size_t)op->out.height) * window->stride[0] - window->padding[0];
        const int left =
            (int)(pixel % (size_t)op->out.width) * window->stride[1] - window->padding[1];

        for (int i = 0; i < window->size[0]; i++) {
            const int y = top + i * window->dilation[0];
            const bool inside = y >= 0 && y < op->in.height;

            move_line(op, rows, inside ? image + (sample * op->in.height + y) * image_line : NULL,
                      left, back);
            rows += (size_t)window->size[1] * (size_t)op->in.channels;
        }
    }
}

static void multiply(const struct cpu_call *call, float *rows, size_t first, size_t count,
                     void *work)
{
    const size_t outputs = (size_t)call->op->out.channels;
    const size_t length = row_length(call->op);
    float *y = (float *)call->at[is_forward(call->op) ? ROLE_Y : ROLE_DY] + first * outputs;

    if (is_forward(call->op))
        matrix_multiply_dense("NT", count, outputs, length, rows, call->at[ROLE_WEIGHT], y, false,
                              work);
    else if (is_for_data(call->op))
        matrix_multiply_dense("NN", count, length, outputs, y, call->at[ROLE_WEIGHT], rows, false,
                              work);
    else
        matrix_multiply_dense("TN", outputs, length, count, y, rows, call->at[ROLE_DWEIGHT],
                              first > 0 || call->op->adds, work);
}

void unfold_run(const struct cpu_call *call)
{
    void *work = call->work;
    const struct op *op = call->op;
    const bool back = is_for_data(op);
    const size_t pixels = extent_pixels(op->out);
    float *image = call->at[back ? ROLE_DX : ROLE_X];
    const bool moves = !is_pointwise(op);

    if (moves && back)
        memset(image, 0, extent_count(op->in) * sizeof *image);
    for (size_t first = 0; first < pixels; first += batch_of(op)) {
        const size_t count = MIN_OF(batch_of(op), pixels - first);
        float *rows = moves ? (float *)work + MATRIX_WORK_BYTES / sizeof(float) : image;

        if (moves && !back)
            move_rows(op, rows, image, first, count, false);
        multiply(call, rows, first, count, work);
        if (moves && back)
            move_rows(op, rows, image, first, count, true);
    }
}
