/* Philox4x32-10. Random123's header would bring C++'s run-time library into a program in C. */
#ifndef STINT_BACKEND_CUDA_KERNELS_PHILOX_CUH
#define STINT_BACKEND_CUDA_KERNELS_PHILOX_CUH

#include "backend/cuda/kernels/pack.cuh"

constexpr int WORDS = 4; /* in a block of random numbers */

using random_block = values<uint32_t, WORDS>;

DEVICE random_block philox(random_block counter, uint64_t seed)
{
    FOR_EACH (round, 10) {
        const uint64_t first = uint64_t(counter[0]) * 0xd2511f53u;
        const uint64_t second = uint64_t(counter[2]) * 0xcd9e8d57u;
        const uint32_t low_key = uint32_t(seed) + round * 0x9e3779b9u;
        const uint32_t high_key = uint32_t(seed >> 32) + round * 0xbb67ae85u;

        counter = {uint32_t(second >> 32) ^ counter[1] ^ low_key, uint32_t(second),
                   uint32_t(first >> 32) ^ counter[3] ^ high_key, uint32_t(first)};
    }
    return counter;
}

#endif
