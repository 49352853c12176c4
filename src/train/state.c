/* Puts a state into the engine: a new one, or a checkpoint's. */
#include "train/training.h"

#include "store/checkpoint/data_record.h"
#include "train/checkpointing/checkpointing.h"
#include "train/checkpointing/origin.h"
#include "train/checkpointing/restore.h"
#include "train/checkpointing/snapshot.h"
#include "train/sharded_step.h"

#include <stdlib.h>
#include <string.h>

static const struct cluster *cluster_of(const struct training *training)
{
    return training->engine->backend->options.cluster;
}

static bool is_sharded(const struct training *training)
{
    return training->engine->sharding.mode != SHARD_NONE;
}

/* Collective. Rank 0 has read the checkpoint, or for a sharded engine verified it. */
static int share_checkpoint(struct training *training, const struct checkpoint_target *loaded,
                            struct error *error)
{
    const struct resolved_run *resolved = training->engine->resolved;
    const struct cluster *cluster = cluster_of(training);

    cluster_broadcast(cluster, 0, &training->header, sizeof training->header);
    cluster_broadcast(cluster, 0, &training->saved_step, sizeof training->saved_step);
    if (!is_sharded(training)) {
        cluster_broadcast(cluster, 0, training->snapshot.state,
                          resolved->model->state_count * sizeof(float));
        cluster_broadcast(cluster, 0, training->snapshot.moments,
                          resolved->update.kept_floats * sizeof(float));
    } else if (restore_slices(training->engine, loaded ? &loaded->identity : NULL,
                              &training->snapshot, error) < 0) {
        return -1;
    }
    if (extras_share(&training->extras, cluster, error) < 0)
        return -1;
    return cluster_agree(cluster, snapshot_get_data(&training->extras, resolved, error), error);
}

/* Collective. */
static int begin_anew(struct training *training, struct error *error)
{
    const struct resolved_run *resolved = training->engine->resolved;

    training->header = header_first();
    training->saved_step = -1;
    if (precision_is_scaled(resolved->plan_options.precision))
        training->header.scaler.scale = SCALER_FIRST_SCALE;

    if (restore_first_state(training->engine, training->weights, training->snapshot.state,
                            training->header.weights_hash, error) < 0)
        return -1;

    for (int task = 0; task < resolved->task_count; task++) {
        if (data_measure(resolved_task(resolved, task)->data, error) < 0)
            return -1;
    }
    return 0;
}

/* Adds to the snapshot what no checkpoint holds. */
static int complete(const struct training *training, struct error *error)
{
    const struct engine *engine = training->engine;
    const struct checkpoint_arrays *arrays = &training->snapshot;

    if (restore_statistics(engine, arrays->state, error) < 0)
        return -1;

    /* The average begins as the state, and a checkpoint holds no constants for it. */
    if (arrays->average) {
        const size_t first =
            training->header.step == 0
                ? 0
                : sharding_local(&engine->sharding, engine->resolved->model->running_end);

        memcpy(arrays->average + first, arrays->state + first,
               (engine->state_floats - first) * sizeof(float));
    }
    return 0;
}

/* A sharded engine's slices are filled in place on the host, and else in a copy. */
static int provide_slices(struct training *training, struct error *error)
{
    const struct engine *engine = training->engine;
    const struct update *update = &engine->own_update;
    struct checkpoint_arrays *arrays = &training->snapshot;

    *arrays = snapshot_of_engine(engine);
    if (engine->backend->on_host) {
        memset(arrays->state, 0, engine->state_floats * sizeof(float));
        memset(arrays->moments, 0, update->kept_floats * sizeof(float));
        return 0;
    }

    arrays->state = memory_allocate(engine->state_floats, sizeof(float), error);
    arrays->moments = memory_allocate(update->kept_floats, sizeof(float), error);
    if (!arrays->state || !arrays->moments)
        return -1;
    arrays->average = update->has_average ? arrays->moments + update->moment_floats : NULL;
    return 0;
}

static void upload_arrays(struct training *training)
{
    struct engine *engine = training->engine;
    const struct resolved_run *resolved = engine->resolved;
    struct backend *backend = engine->backend;
    struct checkpoint_arrays *arrays = &training->snapshot;

    if (backend->on_host && is_sharded(training))
        return;
    if (backend->on_host) {
        engine_trade_memory(engine, &arrays->state, &arrays->moments);
        *arrays = snapshot_in(resolved, arrays->state, arrays->moments);
        return;
    }
    backend->type->copy_in(backend, STREAM_MAIN, engine->state, arrays->state,
                           engine->state_floats * sizeof(float));
    backend->type->copy_in(backend, STREAM_MAIN, engine->optimizer, arrays->moments,
                           engine->own_update.kept_floats * sizeof(float));
}

static int upload(struct training *training, struct error *error)
{
    const struct engine *engine = training->engine;
    struct backend *backend = engine->backend;

    if (complete(training, error) < 0)
        return -1;
    upload_arrays(training);

    for (int i = 0; i < engine->resolved->task_count; i++) {
        const struct extra *steps = extras_find(
            &training->extras,
            extras_name("tasks", resolved_task(engine->resolved, i)->task, CHECKPOINT_TASK_STEPS)
                .text);

        if (steps && h5_shape_bytes(&steps->shape) == sizeof(int64_t))
            backend->type->copy_in(backend, STREAM_MAIN, engine_optimizer_steps(engine, i),
                                   steps->values, sizeof(int64_t));
    }
    backend->type->copy_in(backend, STREAM_MAIN, engine_optimizer_steps(engine, NONE),
                           &training->header.optimizer_steps, sizeof(int64_t));
    return backend_upload(backend, engine->scaler, &training->header.scaler, sizeof *engine->scaler,
                          error);
}

/* What this stint's checkpoints will say of where their bits came from. */
static int sign(struct training *training, struct error *error)
{
    const struct engine *engine = training->engine;
    struct checkpoint_header *header = &training->header;

    memcpy(header->processor, engine->backend->processor, sizeof header->processor);
    memcpy(header->libraries, engine->backend->libraries, sizeof header->libraries);
    if (training->saved_step < 0)
        origin_hash_run(header, engine->resolved);
    for (int i = 0; i < engine->resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(engine->resolved, i);

        if (data_record_put(header, &training->extras, task->task, task->data, error) < 0)
            return -1;
    }
    return 0;
}

int training_load(struct training *training, struct checkpoint_target *loaded, struct error *error)
{
    const struct cluster *cluster = cluster_of(training);
    const bool resuming = cluster_any(cluster, loaded != NULL);
    int result = 0;

    if (loaded) {
        training->snapshot = loaded->arrays;
        loaded->arrays = (struct checkpoint_arrays){0};
        result = extras_merge(&training->extras, &loaded->extras, error);
        extras_release(&loaded->extras);
    }
    if (result == 0 && is_sharded(training))
        result = provide_slices(training, error);
    else if (!loaded)
        result = snapshot_allocate(&training->snapshot, training->engine->resolved, error);

    result = cluster_agree(cluster, result, error);
    if (result == 0)
        result = resuming ? share_checkpoint(training, loaded, error) : begin_anew(training, error);
    if (result == 0)
        result =
            cluster_agree(cluster, upload(training, error) < 0 ? -1 : sign(training, error), error);

    if (result == 0)
        sharded_step_renew(training->engine);

    matched_weights_destroy(training->weights);
    training->weights = NULL;
    if (is_sharded(training) && training->engine->backend->on_host)
        training->snapshot = (struct checkpoint_arrays){0};
    if (cluster->rank > 0 || is_sharded(training))
        snapshot_release(&training->snapshot);
    return result;
}

float *training_borrow_weights(struct training *training, const char *name, struct error *error)
{
    const struct engine *engine = training->engine;
    const struct cluster *cluster = cluster_of(training);
    const size_t bytes = engine->state_floats * sizeof(float);

    if (training_await(training, error) < 0)
        return NULL;

    const struct path path = folder_file(training->folder, name);
    int64_t step;
    float *own = memory_allocate(bytes, 1, error);
    float *borrowed = memory_allocate(bytes, 1, error);
    int result = own && borrowed
                     ? backend_download(engine->backend, own, engine->validated, bytes, error)
                     : -1;

    result = cluster_agree(cluster, result, error);
    if (result == 0 && own && borrowed)
        result =
            restore_weights(engine, path.text, engine->resolved->update.has_average,
                            memcpy(borrowed, own, bytes), &step, "it is not this run's", error);
    if (result == 0)
        result = cluster_agree(
            cluster, backend_upload(engine->backend, engine->validated, borrowed, bytes, error),
            error);

    free(borrowed);
    if (result == 0)
        return own;
    free(own);
    return NULL;
}

int training_restore_weights(struct training *training, float *own, struct error *error)
{
    const struct engine *engine = training->engine;
    const int result = backend_upload(engine->backend, engine->validated, own,
                                      engine->state_floats * sizeof(float), error);

    free(own);
    sharded_step_renew(engine);
    return cluster_agree(cluster_of(training), result, error);
}

void training_release(struct training *training)
{
    metrics_destroy(training->metrics);
    extras_release(&training->extras);
    snapshot_release(&training->snapshot);
    matched_weights_destroy(training->weights);
}
