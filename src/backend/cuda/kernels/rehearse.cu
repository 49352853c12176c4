/* For trying a plan: random inputs, a digest of its result, and the distance from another result.
 */
#include "backend/cuda/kernels/launch.cuh"
#include "backend/cuda/kernels/philox.cuh"

template <class T> KERNEL fill_randomly(size_t count, uint64_t key, float amplitude, T *x)
{
    const size_t block = thread_in_grid();

    if (block * WORDS >= count)
        return;

    const random_block words = philox({{uint32_t(block), uint32_t(block >> 32), 0, 0}}, key);

    FOR_EACH (word, WORDS) {
        if (block * WORDS + word < count)
            x[block * WORDS + word] =
                static_cast<T>(float(int32_t(words[word])) * 0x1p-31f * amplitude);
    }
}

cudaError_t kernel_fill_randomly(cudaStream_t stream, void *x, element type, size_t count,
                                 uint64_t key, float amplitude)
{
    return with_type(type, [&](auto item) {
        using T = decltype(item);

        return launch(fill_randomly<T>, pack_blocks<WORDS>(count), stream, count, key, amplitude,
                      static_cast<T *>(x));
    });
}

/* Each round is a bijection of the state, so a change to any one word shows. */
KERNEL digest(size_t count, const uint32_t *words, uint64_t *digests)
{
    uint64_t state = 0;

    for (size_t index = thread_in_grid(); index < count; index += size_t(gridDim.x) * THREADS) {
        state = (state ^ words[index]) * 0x9e3779b97f4a7c15u;
        state ^= state >> 32;
    }
    digests[thread_in_grid()] = state;
}

size_t kernel_digest_count(size_t bytes)
{
    constexpr size_t MAX_BLOCKS = 256;
    constexpr size_t MIN_BYTES = 1024; /* for each thread */

    return MIN_OF(DIVIDE_UP(bytes, MIN_BYTES * THREADS), MAX_BLOCKS) * THREADS;
}

cudaError_t kernel_digest(cudaStream_t stream, uint64_t *digests, const void *memory, size_t bytes)
{
    return launch(digest, dim3(unsigned(kernel_digest_count(bytes) / THREADS)), stream,
                  bytes / sizeof(uint32_t), static_cast<const uint32_t *>(memory), digests);
}

template <class T>
KERNEL sum_distances(size_t count, const T *actual, const T *expected, distance *distances)
{
    distance sums = {};

    for (size_t index = thread_in_grid(); index < count; index += size_t(gridDim.x) * THREADS) {
        const float value = float(expected[index]);
        const float miss = float(actual[index]) - value;

        sums = {fmaf(miss, miss, sums.misses), fmaf(value, value, sums.squares)};
    }
    distances[thread_in_grid()] = sums;
}

size_t kernel_distance_count(size_t count)
{
    constexpr size_t MIN_ELEMENTS = 256; /* for each thread */

    return MIN_OF(ROUND_UP(DIVIDE_UP(count, MIN_ELEMENTS), THREADS), size_t(MAX_DISTANCES));
}

cudaError_t kernel_distance(cudaStream_t stream, distance *distances, const void *actual,
                            const void *expected, element type, size_t count)
{
    return with_type(type, [&](auto item) {
        using T = decltype(item);

        return launch(sum_distances<T>, dim3(unsigned(kernel_distance_count(count) / THREADS)),
                      stream, count, static_cast<const T *>(actual),
                      static_cast<const T *>(expected), distances);
    });
}
