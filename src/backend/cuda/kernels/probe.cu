/* A kernel to ask about: the driver has code for it exactly if it has for all the others. */
#include "backend/cuda/kernels/launch.cuh"

KERNEL nothing()
{
}

cudaError_t kernel_probe(void)
{
    cudaFuncAttributes attributes;

    return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(nothing));
}
