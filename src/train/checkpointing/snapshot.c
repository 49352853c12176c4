#include "train/checkpointing/snapshot.h"

#include "base/finite.h"
#include "store/checkpoint/data_record.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MIN_SHARED_BYTES = 1 << 20
};

struct copying {
    struct backend *backend;
    char *host;
    const char *device;
    size_t bytes;
};

static void copy_share(void *context, int worker)
{
    const struct copying *copying = context;
    struct backend *backend = copying->backend;
    const size_t first = copying->bytes * (size_t)worker / (size_t)backend->max_workers;
    const size_t end = copying->bytes * (size_t)(worker + 1) / (size_t)backend->max_workers;

    backend->type->copy_out(backend, STREAM_WORKERS + worker, copying->host + first,
                            copying->device + first, end - first);
}

/* On the host, threads do it, and one alone cannot fill the memory's bus. */
void snapshot_copy_out(struct backend *backend, void *host, const void *device, size_t bytes)
{
    if (backend->on_host && bytes >= MIN_SHARED_BYTES)
        backend->type->each_worker(backend, backend->max_workers, copy_share,
                                   &(struct copying){backend, host, device, bytes});
    else
        backend->type->copy_out(backend, STREAM_MAIN, host, device, bytes);
}

static struct checkpoint_arrays arrays_in(const struct resolved_run *resolved,
                                          const struct update *update, float *state,
                                          float *optimizer)
{
    return (struct checkpoint_arrays){
        .model = resolved->model,
        .state = state,
        .average = update->has_average ? optimizer + update->moment_floats : NULL,
        .moment_names = update->moment_names,
        .moments = optimizer,
    };
}

struct checkpoint_arrays snapshot_in(const struct resolved_run *resolved, float *state,
                                     float *optimizer)
{
    return arrays_in(resolved, &resolved->update, state, optimizer);
}

struct checkpoint_arrays snapshot_elsewhere(const struct resolved_run *resolved)
{
    return (struct checkpoint_arrays){
        .model = resolved->model,
        .moment_names = resolved->update.moment_names,
        .elsewhere = resolved->update.has_average ? ~0U : ~(1U << CHECKPOINT_AVERAGE),
    };
}

struct checkpoint_arrays snapshot_of_engine(const struct engine *engine)
{
    return arrays_in(engine->resolved, &engine->own_update, engine->state,
                     (float *)engine->optimizer);
}

float *snapshot_vector(const struct engine *engine, const struct checkpoint_arrays *arrays,
                       int vector)
{
    if (vector < CHECKPOINT_MOMENTS)
        return vector == CHECKPOINT_STATE ? arrays->state : arrays->average;

    const size_t floats = sharding_local(&engine->sharding, engine->resolved->model->trained_end);
    return arrays->moments ? arrays->moments + (size_t)(vector - CHECKPOINT_MOMENTS) * floats
                           : NULL;
}

/* What no step changes may be infinite, as an imported model's masks are. */
int snapshot_check_finite(const struct model *model, const struct tensor *tensor,
                          const float *values, int64_t step, struct error *error)
{
    if (tensor->offset >= model->running_end || finite_all(values, tensor->count))
        return 0;
    return error_set(error, STINT_DIVERGED,
                     "training diverged: the weights are not finite after step %" PRId64, step);
}

int snapshot_allocate(struct checkpoint_arrays *arrays, const struct resolved_run *resolved,
                      struct error *error)
{
    const size_t state_bytes = resolved->model->state_count * sizeof(float);

    *arrays = (struct checkpoint_arrays){
        .state = memory_allocate_aligned(ROUND_UP(state_bytes, OP_ALIGNMENT), error),
        .moments = memory_allocate_aligned(ROUND_UP(resolved->update.bytes, OP_ALIGNMENT), error),
    };
    if (!arrays->state || !arrays->moments)
        return -1;

    *arrays = snapshot_in(resolved, arrays->state, arrays->moments);
    return 0;
}

void snapshot_release(struct checkpoint_arrays *arrays)
{
    free(arrays->state);
    free(arrays->moments);
    *arrays = (struct checkpoint_arrays){0};
}

int snapshot_get_data(const struct extras *extras, const struct resolved_run *resolved,
                      struct error *error)
{
    for (int index = 0; index < resolved->task_count; index++) {
        const struct resolved_run *task = resolved_task(resolved, index);

        if (data_record_get(extras, task->task, task->data, error) < 0)
            return -1;
    }
    return 0;
}
