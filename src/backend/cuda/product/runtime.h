/* Turns what CUDA's runtime returns into an error. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_RUNTIME_H
#define STINT_BACKEND_CUDA_PRODUCT_RUNTIME_H

#include "base/error.h"

#include <cuda_runtime_api.h>

/* `action` completes "CUDA cannot ...". */
static inline int runtime_check(cudaError_t status, const char *action, struct error *error)
{
    if (status == cudaSuccess)
        return 0;

    /* The runtime keeps the failure too, and would blame the next kernel launch for it. */
    cudaGetLastError();
    return error_failure(error, "CUDA cannot %s: %s", action, cudaGetErrorString(status));
}

#endif
