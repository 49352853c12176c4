/* Activations as a matrix with a row for each pixel and a column for each channel.
 *
 * Block (x, y) has tile x of the channels, and part y of the rows. A thread keeps to one pack of
 * channels, so what belongs to a channel stays in its registers. A sum by channel takes two
 * kernels: the first leaves a partial sum for each part, and the next adds those in order. */
#ifndef STINT_BACKEND_CUDA_KERNELS_COLUMNS_CUH
#define STINT_BACKEND_CUDA_KERNELS_COLUMNS_CUH

#include "backend/cuda/kernels/pixel.cuh"

constexpr int TILE = 64; /* channels: a whole cache line of each row, or two */

struct tiling {
    unsigned rows;
    int channels;
    int across; /* threads along a row */
    int down;   /* rows that a block takes at a time */
    dim3 blocks;
};

/* `count` rows of partial sums. In each, one kind of sum for all channels follows another. */
struct partials {
    float *sums;
    int count;
};

/* Where a row of sums goes: so many to one array, and the rest to another. Either may be NULL. */
struct destination {
    float *first;
    int first_count;
    float *rest;
};

tiling columns_tiling(extent shape, int pack_width);

/* Adds partial sums, `length` to a row, until few enough are left for each block of `tiles` to
 * finish them with column_total(). */
cudaError_t columns_condense(cudaStream_t stream, const tiling &tiles, int length, partials *parts);

/* Adds them all. */
cudaError_t columns_finish(cudaStream_t stream, int length, partials parts, destination totals);

/* Where this thread's pack begins, within the block's tile and within a row. */
template <int N> DEVICE int place_in_tile(const tiling &tiles)
{
    return int(threadIdx.x) % tiles.across * N;
}

template <int N> DEVICE int first_channel(const tiling &tiles)
{
    return int(blockIdx.x) * TILE + place_in_tile<N>(tiles);
}

/* Channels and threads need not fill a block. */
template <int N> DEVICE bool has_rows(const tiling &tiles)
{
    return first_channel<N>(tiles) < tiles.channels && int(threadIdx.x) < tiles.across * tiles.down;
}

/* The offset of this thread's pack in some row. */
template <int N> DEVICE size_t pack_at(const tiling &tiles, unsigned row)
{
    return size_t(row) * tiles.channels + first_channel<N>(tiles);
}

/* The offset of that pack's byte in a MASK, where each tile's rows are together, so that a warp's
 * bytes are neighbours. */
template <int N> DEVICE size_t mask_at(const tiling &tiles, unsigned row)
{
    const int first = int(blockIdx.x) * TILE;

    return size_t(tiles.rows) * (first / N) +
           size_t(row) * (MIN_OF(tiles.channels - first, TILE) / N) + place_in_tile<N>(tiles) / N;
}

/* Calls use(row, read(row)) for each of the thread's rows. It reads AHEAD of them before it uses
 * any, since one load at a time cannot keep the memory busy. */
template <int AHEAD, class Read, class Use>
DEVICE void each_row(const tiling &tiles, Read read, Use use)
{
    const unsigned stride = gridDim.y * tiles.down;
    unsigned row = blockIdx.y * tiles.down + threadIdx.x / tiles.across;

    for (; row + (AHEAD - 1) * stride < tiles.rows; row += AHEAD * stride) {
        decltype(read(row)) held[AHEAD];

        FOR_EACH (index, AHEAD)
            held[index] = read(row + index * stride);
        FOR_EACH (index, AHEAD)
            use(row + index * stride, held[index]);
    }
    for (; AHEAD > 1 && row < tiles.rows; row += stride)
        use(row, read(row));
}

/* Adds the sums of the block's threads by channel, as its row of `parts`. All threads call it. */
template <int KINDS, int N>
DEVICE void leave_partials(const tiling &tiles, const floats<N> (&sums)[KINDS], float *parts)
{
    __shared__ pack<float, N> shared[KINDS][THREADS];
    const int kind = int(threadIdx.x) / TILE;
    const int place = int(threadIdx.x) % TILE;
    const int channel = int(blockIdx.x) * TILE + place;

    FOR_EACH (index, KINDS)
        store(reinterpret_cast<float *>(&shared[index][threadIdx.x]), sums[index]);
    __syncthreads();
    if (kind >= KINDS || channel >= tiles.channels)
        return;

    const float *column = reinterpret_cast<const float *>(shared[kind]) + place;
    float total = 0;

#pragma unroll 8
    for (int row = 0; row < tiles.down; row++)
        total += column[row * tiles.across * N];
    parts[(size_t(blockIdx.y) * KINDS + kind) * tiles.channels + channel] = total;
}

DEVICE float column_total(partials parts, int length, int column)
{
    float total = 0;

#pragma unroll 16
    for (int part = 0; part < parts.count; part++)
        total += parts.sums[size_t(part) * length + column];
    return total;
}

/* Gives each thread, for its pack, the KINDS numbers that compute(channel) yields for a channel.
 * That runs once for each channel of the tile. All threads call it. */
template <int KINDS, int N, class Compute>
DEVICE values<floats<N>, KINDS> share_by_channel(const tiling &tiles, Compute compute)
{
    __shared__ float shared[KINDS][TILE];
    const int channel = int(blockIdx.x * TILE + threadIdx.x);
    values<floats<N>, KINDS> result = {};

    if (threadIdx.x < TILE && channel < tiles.channels) {
        const floats<KINDS> numbers = compute(channel);

        FOR_EACH (kind, KINDS)
            shared[kind][threadIdx.x] = numbers[kind];
    }
    __syncthreads();

    if (has_rows<N>(tiles)) {
        FOR_EACH (kind, KINDS)
            FOR_EACH (index, N)
                result[kind][index] = shared[kind][place_in_tile<N>(tiles) + index];
    }
    return result;
}

/* Launches through launch_with(parts) a kernel that calls leave_partials() with one kind of sum
 * unless `parts` is NULL, and finishes the sums at `totals`, which may be NULL. */
template <class Launch>
static cudaError_t columns_sum(const kernel_call *call, const tiling &tiles, float *totals,
                               Launch launch_with)
{
    /* The sums of a single part are the result already. */
    const bool in_parts = totals && tiles.blocks.y > 1;
    const cudaError_t status = launch_with(in_parts ? call->workspace : totals);

    if (status != cudaSuccess || !in_parts)
        return status;
    return columns_finish(call->stream, tiles.channels, {call->workspace, int(tiles.blocks.y)},
                          {totals, tiles.channels, nullptr});
}

#endif
