/* Launching: from an operation's types and sizes to one instance of a kernel and its grid. */
#ifndef STINT_BACKEND_CUDA_KERNELS_LAUNCH_CUH
#define STINT_BACKEND_CUDA_KERNELS_LAUNCH_CUH

#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/kernels/pack.cuh"
#include "base/memory.h"

constexpr int THREADS = 256; /* in every block */

/* Asking for two blocks on an SM leaves the compiler 128 registers a thread. The tag puts "stint"
 * into each kernel's mangled name, by which NVIDIA's tools can tell it from a library's. */
#define KERNEL                                                                                     \
    static __global__ __attribute__((abi_tag("stint"))) __launch_bounds__(THREADS, 2) void

template <class... Parameters, class... Arguments>
static cudaError_t launch(void (*kernel)(Parameters...), dim3 blocks, cudaStream_t stream,
                          Arguments... arguments)
{
    cudaLaunchConfig_t config = {};

    config.gridDim = blocks;
    config.blockDim = dim3(THREADS);
    config.stream = stream;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/* NULL for an absent operand. */
template <class T> static T *operand(const kernel_call *call, op_role role)
{
    return static_cast<T *>(op_address(call->op, role, call->bindings));
}

/* A width as a type, so that a generic lambda can use it as a constant. */
template <int N> struct width {
    static constexpr int value = N;
};

/* Returns use(T()), for the C++ type of an activation's element. */
template <class Use> static auto with_type(element type, Use use)
{
    if (type == ELEMENT_BF16)
        return use(__nv_bfloat16());
    return type == ELEMENT_F16 ? use(__half()) : use(float());
}

/* Returns use(T(), width<N>()), where N is the widest pack if that divides `channels`, else 1. */
template <class Use> static auto with_pack(element type, size_t channels, Use use)
{
    return with_type(type, [&](auto item) {
        constexpr int N = WIDEST<decltype(item)>;

        return channels % N == 0 ? use(item, width<N>()) : use(item, width<1>());
    });
}

DEVICE size_t thread_in_grid()
{
    return size_t(blockIdx.x) * THREADS + threadIdx.x;
}

/* The grid for each_pack<N>(count). */
template <int N> static dim3 pack_blocks(size_t count)
{
    return dim3(static_cast<unsigned>(DIVIDE_UP(MAX_OF(count, 1), size_t(THREADS) * N)));
}

/* Calls use(first, width<N>()) for this thread's pack of an array, or use(index, width<1>()) for
 * each element of a last pack that is not whole. */
template <int N, class Use> DEVICE void each_pack(size_t count, Use use)
{
    size_t first = thread_in_grid() * N;

    if (first + N <= count) {
        use(first, width<N>());
        return;
    }
    for (; first < count; first++)
        use(first, width<1>());
}

#endif
