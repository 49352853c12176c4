/* Max pooling. */
#include "backend/cuda/kernels/columns.cuh"
#include "backend/cuda/kernels/pool.cuh"

template <class T, int N>
KERNEL max_pool(tiling tiles, pooling shape, const T *x, T *y, uint8_t *choices)
{
    const window &over = shape.over;
    const auto locate = [&](unsigned row) { return pixel_of(shape.out, row); };

    if (!has_rows<N>(tiles))
        return;
    each_row<1>(tiles, locate, [&](unsigned row, pixel to) {
        floats<N> best = {};
        values<int, N> choice = {};
        bool first = true;

        for (int down = 0; down < over.size[0]; down++) {
            for (int along = 0; along < over.size[1]; along++) {
                const int from_y =
                    to.y * over.stride[0] - over.padding[0] + down * over.dilation[0];
                const int from_x =
                    to.x * over.stride[1] - over.padding[1] + along * over.dilation[1];

                if (from_y < 0 || from_y >= shape.in.height || from_x < 0 ||
                    from_x >= shape.in.width)
                    continue;

                const floats<N> value =
                    load<N>(x + pack_at<N>(tiles, row_of(shape.in, to.sample, from_y, from_x)));

                FOR_EACH (index, N) {
                    if (first || beats(value[index], best[index])) {
                        best[index] = value[index];
                        choice[index] = down * over.size[1] + along;
                    }
                }
                first = false;
            }
        }
        store(y + pack_at<N>(tiles, row), best);
        store(choices + pack_at<N>(tiles, row), choice);
    });
}

template <class T, int N>
KERNEL max_pool_back(tiling tiles, pooling shape, const T *dy, const uint8_t *choices, T *dx)
{
    const auto locate = [&](unsigned row) { return pixel_of(shape.in, row); };

    if (!has_rows<N>(tiles))
        return;
    each_row<1>(tiles, locate, [&](unsigned row, pixel from) {
        floats<N> total = {};

        each_window<0>(shape.over, shape.out.height, from.y, [&](int to_y, int down) {
            each_window<1>(shape.over, shape.out.width, from.x, [&](int to_x, int along) {
                const size_t at = pack_at<N>(tiles, row_of(shape.out, from.sample, to_y, to_x));
                const values<int, N> choice = unpack<int>(fetch<N>(choices + at));
                const floats<N> gradient = load<N>(dy + at);
                const int place = down * shape.over.size[1] + along;

                FOR_EACH (index, N)
                    total[index] += choice[index] == place ? gradient[index] : 0;
            });
        });
        store(dx + pack_at<N>(tiles, row), total);
    });
}

cudaError_t kernel_max_pool(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);
        const tiling tiles = columns_tiling(call->op->out, wide.value);

        return launch(max_pool<T, wide.value>, tiles.blocks, call->stream, tiles,
                      pooling_of(call->op), operand<T>(call, ROLE_X), operand<T>(call, ROLE_Y),
                      operand<uint8_t>(call, ROLE_CHOICE));
    });
}

cudaError_t kernel_max_pool_back(const kernel_call *call)
{
    return with_pack(call->element, call->op->in.channels, [&](auto item, auto wide) {
        using T = decltype(item);
        const tiling tiles = columns_tiling(call->op->in, wide.value);

        return launch(max_pool_back<T, wide.value>, tiles.blocks, call->stream, tiles,
                      pooling_of(call->op), operand<T>(call, ROLE_DY),
                      operand<uint8_t>(call, ROLE_CHOICE), operand<T>(call, ROLE_DX));
    });
}
