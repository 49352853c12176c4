/* How the stand-ins for cuDNN and cuBLASLt use a workspace: as a real pair of kernels does, where
 * one writes it and the next reads it. Whatever else touches it in between is found out. */
#ifndef STINT_TESTS_WORKSPACE_H
#define STINT_TESTS_WORKSPACE_H

#include "cuda/emulator/emulator.h"

#include <stdint.h>
#include <string.h>

struct workspace {
    char *memory;
    size_t bytes; /* none, or at least two stamps */
    uint64_t stamp;
};

static inline char *workspace_last_stamp(const struct workspace *workspace)
{
    return workspace->memory + workspace->bytes - sizeof workspace->stamp;
}

static inline void workspace_write(const void *arguments)
{
    const struct workspace *workspace = arguments;

    memcpy(workspace->memory, &workspace->stamp, sizeof workspace->stamp);
    memcpy(workspace_last_stamp(workspace), &workspace->stamp, sizeof workspace->stamp);
}

/* Queues the writing of a new stamp. */
static inline cudaError_t workspace_claim(struct workspace *workspace, cudaStream_t stream)
{
    static uint64_t claims;

    if (workspace->bytes == 0)
        return cudaSuccess;
    if (!emulator_is_device(workspace->memory, workspace->bytes))
        emulator_refuse("a workspace is not %zu bytes of device memory", workspace->bytes);

    workspace->stamp = ~++claims ^ (uintptr_t)&claims;
    return emulator_enqueue(stream, "workspace", workspace_write, workspace, sizeof *workspace);
}

/* For the task that follows the claim, once it has written its result. */
static inline void workspace_verify(const struct workspace *workspace)
{
    const size_t size = sizeof workspace->stamp;

    if (workspace->bytes > 0 &&
        (memcmp(workspace->memory, &workspace->stamp, size) != 0 ||
         memcmp(workspace_last_stamp(workspace), &workspace->stamp, size) != 0))
        emulator_refuse("a workspace was overwritten while it was in use");
}

#endif
