/* Finding one's way in a tensor: its pixels are counted through all samples, as rows. */
#ifndef STINT_BACKEND_CUDA_KERNELS_PIXEL_CUH
#define STINT_BACKEND_CUDA_KERNELS_PIXEL_CUH

#include "backend/cuda/kernels/launch.cuh"

struct pixel {
    unsigned sample;
    int y;
    int x;
};

DEVICE pixel pixel_of(const extent &shape, unsigned row)
{
    const unsigned line = row / unsigned(shape.width);

    return {line / unsigned(shape.height), int(line % unsigned(shape.height)),
            int(row % unsigned(shape.width))};
}

DEVICE unsigned row_of(const extent &shape, unsigned sample, int y, int x)
{
    return (sample * shape.height + y) * shape.width + x;
}

DEVICE size_t element_at(const extent &shape, size_t row, int channel)
{
    return row * shape.channels + channel;
}

/* Calls use(row, channel) for pack number `index` of a tensor, if it has that many. N divides the
 * channels. */
template <int N, class Use> DEVICE void at_pack(const extent &shape, size_t index, Use use)
{
    const unsigned packs = unsigned(shape.channels) / N;
    const size_t row = index / packs;

    if (row < size_t(shape.samples) * shape.height * shape.width)
        use(unsigned(row), int(index - row * packs) * N);
}

#endif
