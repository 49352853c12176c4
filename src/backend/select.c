/* Chooses the back end. */
#include "backend/backend.h"

#include "backend/cpu/cpu.h"

#include <stdio.h>

struct backend *backend_create(const struct backend_options *options, struct error *error)
{
    struct backend *backend = NULL;

    if (options->device == DEVICE_CUDA)
        error_describe(error, STINT_BAD_INPUT,
                       "run.device is cuda, but this stint was built without CUDA");
    else
        backend = cpu_create(options, error);

    if (cluster_agree(options->cluster, backend ? 0 : -1, error) < 0 || !backend) {
        backend_destroy(backend);
        return NULL;
    }
    snprintf(backend->reason, sizeof backend->reason, "this stint was built without CUDA");
    return backend;
}
