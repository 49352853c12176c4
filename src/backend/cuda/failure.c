/* The back end's first failure, and the deadline on its waits. */
#include "backend/cuda/gpu.h"

#include "base/clock.h"
#include "cluster/watchdog.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>

/* A small model's step is shorter than the shortest sleep, so a wait begins by spinning. */
#define SPIN_SECONDS 2e-3
#define SLEEP_SECONDS 100e-6

void gpu_keep(struct gpu *gpu, const struct error *error)
{
    if (!gpu->failed)
        gpu->failure = *error;
    gpu->failed = true;
}

void gpu_fail(struct gpu *gpu, const char *format, ...)
{
    struct error error = {.status = STINT_FAILED};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    gpu_keep(gpu, &error);
}

bool gpu_check(struct gpu *gpu, const char *call, cudaError_t status)
{
    if (status != cudaSuccess)
        gpu_fail(gpu, "the GPU failed in %s: %s", call, cudaGetErrorString(status));
    return !gpu->failed;
}

int gpu_report(const struct gpu *gpu, struct error *error)
{
    if (!gpu->failed)
        return 0;
    *error = gpu->failure;
    return -1;
}

bool gpu_pause(struct gpu *gpu, double start, const char *what)
{
    const double waited = clock_seconds() - start;

    watchdog_wait("the GPU");
    if (waited > gpu->patience)
        gpu_fail(gpu,
                 "gave up after %g s of waiting for %s; a GPU, another rank or the network may "
                 "have failed (STINT_GPU_TIMEOUT sets the limit, in seconds)",
                 gpu->patience, what);
    else if (waited > SPIN_SECONDS)
        clock_sleep(SLEEP_SECONDS);
    else
        sched_yield();
    return !gpu->failed;
}
