/* Reductions over a warp. All of its threads call them, and each gets the same bits. */
#ifndef STINT_BACKEND_CUDA_KERNELS_WARP_CUH
#define STINT_BACKEND_CUDA_KERNELS_WARP_CUH

#include "backend/cuda/kernels/launch.cuh"

constexpr int WARP = 32;
constexpr int WARPS = THREADS / WARP;
constexpr unsigned WHOLE_WARP = 0xffffffff;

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
