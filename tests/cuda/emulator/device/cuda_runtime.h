/* Takes the place of the toolkit's header when a .cu file is compiled for the host: CUDA's keywords
 * and built-in variables, and a launch that runs every thread of every block. */
#ifndef STINT_TESTS_EMULATOR_CUDA_RUNTIME_H
#define STINT_TESTS_EMULATOR_CUDA_RUNTIME_H

#include "cuda/emulator/emulator.h"

#include <functional>
#include <math.h>
#include <type_traits>

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's */
#undef __shared__
#undef __forceinline__
#undef __launch_bounds__
#undef __grid_constant__
#define __shared__ static /* blocks run one at a time */
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 gridDim;

void __syncthreads();
float __shfl_xor_sync(unsigned mask, float value, int lane_mask);
/* NOLINTEND(bugprone-reserved-identifier) */

cudaError_t emulator_launch(const cudaLaunchConfig_t *config, const std::function<void()> &thread);

template <class Argument> void emulator_check_argument(const Argument &argument)
{
    if constexpr (std::is_pointer_v<Argument>) {
        if (argument && !emulator_is_device(argument, 1))
            emulator_refuse("a kernel was given a pointer that is not to device memory");
    }
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments... arguments)
{
    (emulator_check_argument(arguments), ...);
    return emulator_launch(config, [=] { kernel(arguments...); });
}

#endif
