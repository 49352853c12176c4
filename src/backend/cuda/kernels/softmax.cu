/* OP_SOFTMAX and its gradient. A group of threads takes a row: some lanes of a warp, or a whole
 * block if the row is long. The first pass brings the row into the cache for the others. */
#include "backend/cuda/kernels/operand.cuh"
#include "backend/cuda/kernels/warp.cuh"

struct table {
    size_t rows;
    size_t length;
    int group; /* a power of two up to WARP, or THREADS */
};

DEVICE bool warp_is_idle(const table &shape)
{
    return warp_in_grid() * WARP >= shape.rows * shape.group;
}

/* Calls use(offset) for each of this thread's packs. N divides a row's length. */
template <int N, class Use> DEVICE void each_own_pack(const table &shape, Use use)
{
    size_t row = thread_in_grid();
    const size_t member = take_place(row, shape.group);
    const size_t end = MIN_OF(row + 1, shape.rows) * shape.length;

#pragma unroll 2
    for (size_t offset = row * shape.length + member * N; offset < end; offset += shape.group * N)
        use(offset);
}

/* Each thread of the group gets the same bits. */
template <class Join> DEVICE float join_group(const table &shape, float value, Join join)
{
    return shape.group <= WARP ? join_lanes(value, shape.group, join) : join_block(value, join);
}

DEVICE float group_sum(const table &shape, float value)
{
    return join_group(shape, value, [](float one, float other) { return one + other; });
}

template <class T, int N> KERNEL softmax(table shape, bool clear, const T *x, T *y)
{
    float most = -INFINITY;
    float total = 0;

    if (warp_is_idle(shape))
        return;

    each_own_pack<N>(shape, [&](size_t offset) {
        const floats<N> score = load_anywhere<N>(x + offset);

        FOR_EACH (index, N)
            most = fmaxf(most, score[index]);
    });
    most = join_group(shape, most, [](float one, float other) { return fmaxf(one, other); });

    /* A row of nothing but -infinity then has a total of 0. */
    if (most == -INFINITY)
        most = 0;
    each_own_pack<N>(shape, [&](size_t offset) {
        const floats<N> score = load_anywhere<N>(x + offset);

        FOR_EACH (index, N)
            total += expf(score[index] - most);
    });
    total = group_sum(shape, total);

    const float share = total == 0 && clear ? 0 : 1 / total;

    each_own_pack<N>(shape, [&](size_t offset) {
        floats<N> result = load_anywhere<N>(x + offset);

        FOR_EACH (index, N)
            result[index] = expf(result[index] - most) * share;
        store_anywhere(y + offset, result);
    });
}

template <class T, int N> KERNEL softmax_back(table shape, const T *y, const T *dy, T *dx)
{
    float level = 0;

    if (warp_is_idle(shape))
        return;

    each_own_pack<N>(shape, [&](size_t offset) {
        const floats<N> weight = load_anywhere<N>(y + offset);
        const floats<N> gradient = load_anywhere<N>(dy + offset);

        FOR_EACH (index, N)
            level = fmaf(weight[index], gradient[index], level);
    });
    level = group_sum(shape, level);

    each_own_pack<N>(shape, [&](size_t offset) {
        const floats<N> weight = load_anywhere<N>(y + offset);
        floats<N> gradient = load_anywhere<N>(dy + offset);

        FOR_EACH (index, N)
            gradient[index] = (gradient[index] - level) * weight[index];
        store_anywhere(dx + offset, gradient);
    });
}

/* Returns use(T(), width<N>(), the table, its grid). */
template <class Use> static cudaError_t with_table(const kernel_call *call, Use use)
{
    constexpr size_t LEAST_SHARE = 8; /* elements for a thread */
    const int64_t *extents = view_of(call->op, ROLE_Y).shape.extents;
    table shape = {size_t(extents[0]), size_t(extents[1]), 1};

    while (shape.group < WARP && 2 * shape.group * LEAST_SHARE <= shape.length)
        shape.group *= 2;
    if (THREADS * LEAST_SHARE <= shape.length)
        shape.group = THREADS;

    return with_pack(call->element, shape.length, [&](auto item, auto wide) {
        return use(item, wide, shape, thread_blocks(shape.rows * shape.group));
    });
}

cudaError_t kernel_softmax(const kernel_call *call)
{
    return with_table(call, [&](auto item, auto wide, table shape, dim3 blocks) {
        using T = decltype(item);

        return launch(softmax<T, wide.value>, blocks, call->stream, shape, call->op->clear,
                      operand<T>(call, ROLE_X), operand<T>(call, ROLE_Y));
    });
}

cudaError_t kernel_softmax_back(const kernel_call *call)
{
    return with_table(call, [&](auto item, auto wide, table shape, dim3 blocks) {
        using T = decltype(item);

        return launch(softmax_back<T, wide.value>, blocks, call->stream, shape,
                      operand<T>(call, ROLE_Y), operand<T>(call, ROLE_DY),
                      operand<T>(call, ROLE_DX));
    });
}
