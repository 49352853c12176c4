/* Bias, residual add and ReLU, and their gradient. */
#include "backend/cuda/kernels/columns.cuh"

template <class T, int N>
KERNEL activate(tiling tiles, const T *x, const float *bias, const T *skip, bool relu, T *y)
{
    if (!has_rows<N>(tiles))
        return;

    const floats<N> offset = bias ? load<N>(bias + first_channel<N>(tiles)) : floats<N>{};
    const auto read = [&](unsigned row) {
        const size_t at = pack_at<N>(tiles, row);

        return values<pack<T, N>, 2>{fetch<N>(x + at), skip ? fetch<N>(skip + at) : pack<T, N>{}};
    };

    each_row<4>(tiles, read, [&](unsigned row, const auto &held) {
        const floats<N> residual = unpack(held[1]);
        floats<N> result = unpack(held[0]);

        FOR_EACH (index, N) {
            const float value = result[index] + offset[index] + residual[index];

            result[index] = relu ? rectify(value) : value;
        }
        store(y + pack_at<N>(tiles, row), result);
    });
}

/* Without `y` there was no ReLU. `dx` and `parts` may be NULL. */
template <class T, int N>
KERNEL activate_back(tiling tiles, const T *dy, const T *y, T *dx, float *parts)
{
    floats<N> sums[1] = {};
    const auto read = [&](unsigned row) {
        const size_t at = pack_at<N>(tiles, row);

        return values<pack<T, N>, 2>{fetch<N>(dy + at), y ? fetch<N>(y + at) : pack<T, N>{}};
    };
    const auto use = [&](unsigned row, const auto &held) {
        const floats<N> gradient =
            y ? where_positive(unpack(held[1]), unpack(held[0])) : unpack(held[0]);

        FOR_EACH (index, N)
            sums[0][index] += gradient[index];
        if (dx)
            store(dx + pack_at<N>(tiles, row), gradient);
    };

    if (has_rows<N>(tiles))
        each_row<4>(tiles, read, use);
    if (parts)
        leave_partials(tiles, sums, parts);
}

cudaError_t kernel_activate(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);
        const tiling tiles = columns_tiling(call->op->in, wide.value);

        return launch(activate<T, wide.value>, tiles.blocks, call->stream, tiles,
                      operand<T>(call, ROLE_X), operand<float>(call, ROLE_BIAS),
                      operand<T>(call, ROLE_SKIP), call->op->relu, operand<T>(call, ROLE_Y));
    });
}

cudaError_t kernel_activate_back(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);
        const auto kernel = activate_back<T, wide.value>;
        const tiling tiles = columns_tiling(call->op->in, wide.value);
        const T *dy = operand<T>(call, ROLE_DY);
        const T *y = call->op->relu ? operand<T>(call, ROLE_Y) : nullptr;
        T *dx = operand<T>(call, ROLE_DX);

        return columns_sum(call, tiles, operand<float>(call, ROLE_DBIAS), [&](float *parts) {
            return launch(kernel, tiles.blocks, call->stream, tiles, dy, y,
                          y || dx != dy ? dx : nullptr, parts);
        });
    });
}
