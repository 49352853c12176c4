/* OP_SCATTER, in two ways that give the same bits.
 *
 * If columns are many or short, a thread adds up one column, term by term. Otherwise each column of
 * INDEX is sorted, by row and then by place, and a thread sums the terms of one element of Y. */
#include "backend/cuda/kernels/index.cuh"

#include <utility>

constexpr int WIDE = 4;

/* The shape is X's, here and below. */
KERNEL scatter_columns(slab shape, indices index, const void *x, element type, float *y)
{
    size_t outer = thread_in_grid();
    const size_t inner = take_place(outer, shape.inner);

    if (outer >= shape.outer)
        return;

#pragma unroll 1
    for (size_t place = 0; place < shape.length; place++) {
        const size_t row = row_at(index, outer, place, inner);
        const size_t offset = (outer * shape.length + place) * shape.inner + inner;
        const float term = with_element(
            type, [&](auto item) { return float(static_cast<const decltype(item) *>(x)[offset]); });

        if (row < index.rows)
            y[(outer * index.rows + row) * shape.inner + inner] += term;
    }
}

static cudaError_t clear_result(const kernel_call *call)
{
    const size_t count = size_t(shape_count(&view_of(call->op, ROLE_Y).shape));

    if (call->op->adds)
        return cudaSuccess;
    return cudaMemsetAsync(operand<void>(call, ROLE_Y), 0, count * sizeof(float), call->stream);
}

cudaError_t kernel_scatter(const kernel_call *call)
{
    const slab shape = slab_of(call->op, ROLE_X);
    const cudaError_t status = clear_result(call);

    if (status != cudaSuccess)
        return status;
    return launch(scatter_columns, thread_blocks(shape.outer * shape.inner), call->stream, shape,
                  indices_of(call, ROLE_Y), operand<const void>(call, ROLE_X),
                  view_of(call->op, ROLE_X).element, operand<float>(call, ROLE_Y));
}

/* A row in the high half and a place in the low half, so that no two keys of a list are equal. */
using key = uint64_t;

/* The columns of INDEX that differ. Their keys lie [outer, inner, length]. */
static slab lists_of(const op *op)
{
    const slab shape = slab_of(op, ROLE_X);
    const int64_t *strides = view_of(op, ROLE_INDEX).strides;

    return {strides[0] == 0 ? 1 : shape.outer, shape.length, strides[2] == 0 ? 1 : shape.inner};
}

KERNEL make_keys(slab lists, indices index, key *keys)
{
    size_t outer = thread_in_grid();
    const size_t place = take_place(outer, lists.length);
    const size_t inner = take_place(outer, lists.inner);

    if (outer < lists.outer)
        keys[thread_in_grid()] = key(row_at(index, outer, place, inner)) << 32 | place;
}

DEVICE size_t count_below(const key *sorted, size_t count, key bound)
{
    size_t below = 0;

    while (below < count) {
        const size_t middle = (below + count) / 2;

        if (sorted[middle] < bound)
            below = middle + 1;
        else
            count = middle;
    }
    return below;
}

/* Merges sorted runs of `run` keys into runs of `merged`. Each key finds its own new place. */
KERNEL merge_keys(size_t count, size_t length, size_t run, size_t merged, const key *from, key *to)
{
    if (thread_in_grid() >= count)
        return;

    const size_t place = thread_in_grid() % length;
    const size_t start = thread_in_grid() - place % merged;
    const size_t end = MIN_OF(start + merged, thread_in_grid() - place + length);
    const key own = from[thread_in_grid()];
    size_t below = 0;

    for (size_t first = start; first < end; first += run)
        below += count_below(from + first, MIN_OF(run, end - first), own);
    to[start + below] = own;
}

/* The thread at a row's first key sums that row's terms. */
template <int N>
KERNEL sum_sorted(slab shape, slab lists, size_t rows, const key *keys, const void *x, element type,
                  float *y)
{
    size_t outer = thread_in_grid();
    const size_t inner = take_place(outer, shape.inner / N) * N;
    const size_t first = take_place(outer, shape.length);

    if (outer >= shape.outer)
        return;

    const size_t list = (lists.outer > 1 ? outer : 0) * lists.inner + (lists.inner > 1 ? inner : 0);
    const key *own = keys + list * shape.length + first;
    const size_t row = own[0] >> 32;

    if (row >= rows || (first > 0 && own[-1] >> 32 == row))
        return;

    const size_t count = count_below(own, shape.length - first, key(row + 1) << 32);
    float *result = y + (outer * rows + row) * shape.inner + inner;
    floats<N> sum = load_anywhere<N>(result);

    with_element(type, [&](auto item) {
        constexpr int AT_ONCE = 8; /* packs that are loaded before any is waited for */
        using T = decltype(item);
        const T *column = static_cast<const T *>(x) + outer * shape.length * shape.inner + inner;
        const auto term = [&](size_t which) { return column + uint32_t(own[which]) * shape.inner; };
        size_t done = 0;

#pragma unroll 1
        for (; starts_pack<N>(column) && done + AT_ONCE <= count; done += AT_ONCE) {
            pack<T, N> packs[AT_ONCE];

            FOR_EACH (turn, AT_ONCE)
                packs[turn] = fetch<N>(term(done + turn));
            FOR_EACH (turn, AT_ONCE)
                add_to(sum, unpack(packs[turn]));
        }
#pragma unroll 1
        for (; done < count; done++)
            add_to(sum, load_anywhere<N>(term(done)));
    });
    store_anywhere(result, sum);
}

bool sorted_scatter_supports(const op *op, precision)
{
    constexpr size_t SHORT_COLUMN = 32;
    constexpr size_t MANY_COLUMNS = 1 << 16;
    const slab shape = slab_of(op, ROLE_X);

    return shape.length > SHORT_COLUMN && shape.outer * shape.inner < MANY_COLUMNS &&
           shape.length <= UINT32_MAX && slab_of(op, ROLE_Y).length <= UINT32_MAX;
}

/* The keys, twice. */
size_t sorted_scatter_workspace(const op *op, element)
{
    const slab lists = lists_of(op);

    return 2 * lists.outer * lists.length * lists.inner * (sizeof(key) / sizeof(float));
}

cudaError_t kernel_sorted_scatter(const kernel_call *call)
{
    constexpr size_t FIRST_WAYS = 32;
    constexpr size_t WAYS = 4;
    const slab shape = slab_of(call->op, ROLE_X);
    const slab lists = lists_of(call->op);
    const indices index = indices_of(call, ROLE_Y);
    const size_t count = lists.outer * lists.length * lists.inner;
    const bool wide = lists.inner == 1 && shape.inner % WIDE == 0;
    key *keys = reinterpret_cast<key *>(call->workspace);
    key *spare = keys + count;
    cudaError_t status = launch(make_keys, thread_blocks(count), call->stream, lists, index, keys);

    for (size_t run = 1; run < shape.length && status == cudaSuccess;) {
        const size_t merged = run == 1 ? FIRST_WAYS : run * WAYS;

        status = launch(merge_keys, thread_blocks(count), call->stream, count, shape.length, run,
                        merged, keys, spare);
        std::swap(keys, spare);
        run = merged;
    }
    if (status == cudaSuccess)
        status = clear_result(call);
    if (status != cudaSuccess)
        return status;
    return launch(wide ? sum_sorted<WIDE> : sum_sorted<1>,
                  thread_blocks(shape.outer * shape.length * shape.inner / (wide ? WIDE : 1)),
                  call->stream, shape, lists, index.rows, keys, operand<const void>(call, ROLE_X),
                  view_of(call->op, ROLE_X).element, operand<float>(call, ROLE_Y));
}
