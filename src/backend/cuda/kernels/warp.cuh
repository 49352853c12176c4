/* Reductions over a warp. All of its threads call them, and each gets the same bits. */
#ifndef STINT_BACKEND_CUDA_KERNELS_WARP_CUH
#define STINT_BACKEND_CUDA_KERNELS_WARP_CUH

#include "backend/cuda/kernels/launch.cuh"

constexpr int WARP = 32;
constexpr int WARPS = THREADS / WARP;
constexpr unsigned WHOLE_WARP = 0xffffffff;

DEVICE size_t warp_in_grid()
{
    return thread_in_grid() / WARP;
}

DEVICE int lane_in_warp()
{
    return int(threadIdx.x) % WARP;
}

static inline dim3 warp_blocks(size_t warps)
{
    return dim3(unsigned(DIVIDE_UP(warps, WARPS)));
}

/* Calls use(first) for this thread's packs of a row that its warp shares. N divides the length. */
template <int N, class Use> DEVICE void each_in_row(int length, Use use)
{
#pragma unroll 4
    for (int first = lane_in_warp() * N; first < length; first += WARP * N)
        use(first);
}

/* Joins the values of each `lanes` neighbouring threads, where that is a power of two up to WARP.
 */
template <class Join> DEVICE float join_lanes(float value, int lanes, Join join)
{
    for (int distance = 1; distance < lanes; distance *= 2)
        value = join(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

/* Likewise over the whole block, all of whose threads call it. */
template <class Join> DEVICE float join_block(float value, Join join)
{
    __shared__ float parts[WARPS];

    value = join_lanes(value, WARP, join);
    if (lane_in_warp() == 0)
        parts[threadIdx.x / WARP] = value;
    __syncthreads();
    value = parts[0];
    FOR_EACH (warp, WARPS - 1)
        value = join(value, parts[warp + 1]);
    __syncthreads();
    return value;
}

DEVICE float warp_sum(float value)
{
    FOR_EACH (level, 5)
        value += __shfl_xor_sync(WHOLE_WARP, value, 1 << level);
    return value;
}

DEVICE float warp_max(float value)
{
    FOR_EACH (level, 5)
        value = fmaxf(value, __shfl_xor_sync(WHOLE_WARP, value, 1 << level));
    return value;
}

#endif
