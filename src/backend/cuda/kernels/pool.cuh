/* What the pools share. A gradient gathers from the windows over each pixel, and so needs no
 * atomics. */
#ifndef STINT_BACKEND_CUDA_KERNELS_POOL_CUH
#define STINT_BACKEND_CUDA_KERNELS_POOL_CUH

#include "backend/cuda/kernels/pixel.cuh"

struct pooling {
    extent in;
    extent out;
    window over;
};

static inline pooling pooling_of(const op *op)
{
    return {op->in, op->out, op->window};
}

/* Calls use(to, place) for each window along one axis that has position `from` at some place. */
template <int AXIS, class Use>
DEVICE void each_window(const window &over, int windows, int from, Use use)
{
    const int padded = from + over.padding[AXIS];
    const int reach = (over.size[AXIS] - 1) * over.dilation[AXIS];

    for (int to = MIN_OF(padded / over.stride[AXIS], windows - 1); to >= 0; to--) {
        const int distance = padded - to * over.stride[AXIS];

        if (distance > reach)
            break;
        if (over.dilation[AXIS] == 1)
            use(to, distance);
        else if (distance % over.dilation[AXIS] == 0)
            use(to, distance / over.dilation[AXIS]);
    }
}

#endif
