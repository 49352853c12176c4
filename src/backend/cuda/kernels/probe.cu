/* Tells whether this build has code that the current GPU can run. */
#include <cuda_runtime.h>

static __global__ void nothing()
{
}

extern "C" cudaError_t kernel_probe(void)
{
    cudaFuncAttributes attributes;

    return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void *>(nothing));
}
