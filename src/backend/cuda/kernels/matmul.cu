/* OP_MATMUL for any strides, without tensor cores. Each sum runs along K in order, in fp32. */
#include "backend/cuda/kernels/tile.cuh"

/* A batch of lines. */
template <class T> struct factor {
    const T *memory;
    int64_t batch_strides[2];
    int64_t line_stride;
    int64_t depth_stride;
    size_t count;
};

template <class T> struct product {
    factor<T> left;
    factor<T> right;
    size_t batches[2];
    size_t depth;
    T *y;
};

template <class T>
DEVICE const T *line_of(const product<T> &job, const factor<T> &side, size_t batch, size_t line)
{
    const int64_t inner = int64_t(take_place(batch, job.batches[1]));

    return side.memory + int64_t(batch) * side.batch_strides[0] + inner * side.batch_strides[1] +
           int64_t(line) * side.line_stride;
}

/* A thread for each element of Y. */
template <class T> KERNEL multiply_directly(product<T> job)
{
    size_t batch = thread_in_grid();
    const size_t column = take_place(batch, job.right.count);
    const size_t row = take_place(batch, job.left.count);
    float sum = 0;

    if (batch >= job.batches[0] * job.batches[1])
        return;

    const T *left = line_of(job, job.left, batch, row);
    const T *right = line_of(job, job.right, batch, column);

#pragma unroll 4
    for (int64_t k = 0; k < int64_t(job.depth); k++)
        sum = fmaf(float(left[k * job.left.depth_stride]), float(right[k * job.right.depth_stride]),
                   sum);
    job.y[thread_in_grid()] = T(sum);
}

template <class T> KERNEL multiply_tiles(product<T> job)
{
    alignas(16) __shared__ panel panels[2];
    size_t batch = blockIdx.x;
    const size_t first_column = take_place(batch, DIVIDE_UP(job.right.count, TILE)) * TILE;
    const size_t first_row = take_place(batch, DIVIDE_UP(job.left.count, TILE)) * TILE;
    const size_t rows = job.left.count - first_row;
    const size_t columns = job.right.count - first_column;
    const T *left = line_of(job, job.left, batch, first_row);
    const T *right = line_of(job, job.right, batch, first_column);
    const unsigned row = patch_row();
    const unsigned column = patch_column();
    const patch sums = multiply_tile(
        panels, lines<T>{left, job.left.line_stride, job.left.depth_stride, rows},
        lines<T>{right, job.right.line_stride, job.right.depth_stride, columns}, job.depth);
    T *y = job.y + (batch * job.left.count + first_row) * job.right.count + first_column;

    FOR_EACH (i, PATCH) {
        FOR_EACH (j, PATCH) {
            if (row + i < rows && column + j < columns)
                y[(row + i) * job.right.count + column + j] = T(sums[i][j]);
        }
    }
}

template <class T> static factor<T> factor_of(const kernel_call *call, int argument)
{
    const view &matrix = view_of(call->op, ROLE_ARGUMENT + argument);

    return {operand<T>(call, op_role(ROLE_ARGUMENT + argument)),
            {matrix.strides[0], matrix.strides[1]},
            matrix.strides[2 + argument],
            matrix.strides[3 - argument],
            size_t(matrix.shape.extents[2 + argument])};
}

template <class T> static product<T> product_of(const kernel_call *call)
{
    const int64_t *extents = view_of(call->op, ROLE_ARGUMENT).shape.extents;

    return {factor_of<T>(call, 0),
            factor_of<T>(call, 1),
            {size_t(extents[0]), size_t(extents[1])},
            size_t(extents[3]),
            operand<T>(call, ROLE_Y)};
}

/* Most of a tile would be empty. */
bool matmul_is_small(const op *op, precision)
{
    const int64_t *extents = view_of(op, ROLE_Y).shape.extents;

    return MIN_OF(extents[2], TILE) * MIN_OF(extents[3], TILE) <= THREADS;
}

cudaError_t kernel_small_matmul(const kernel_call *call)
{
    const size_t count = size_t(shape_count(&view_of(call->op, ROLE_Y).shape));

    return with_type(call->element, [&](auto item) {
        using T = decltype(item);

        return launch(multiply_directly<T>, thread_blocks(count), call->stream,
                      product_of<T>(call));
    });
}

cudaError_t kernel_matmul(const kernel_call *call)
{
    const int64_t *extents = view_of(call->op, ROLE_Y).shape.extents;
    const int64_t tiles =
        extents[0] * extents[1] * DIVIDE_UP(extents[2], TILE) * DIVIDE_UP(extents[3], TILE);

    return with_type(call->element, [&](auto item) {
        using T = decltype(item);

        return launch(multiply_tiles<T>, dim3(unsigned(tiles)), call->stream, product_of<T>(call));
    });
}
