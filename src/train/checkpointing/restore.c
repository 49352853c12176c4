#include "train/checkpointing/restore.h"

#include "cluster/watchdog.h"
#include "store/checkpoint/ranges.h"
#include "store/checkpoint/stored.h"
#include "train/checkpointing/origin.h"
#include "train/checkpointing/snapshot.h"

#include <stdlib.h>

struct beginning {
    const struct engine *engine;
    const struct matched_weights *weights;
    float *state;
    float *room; /* for the largest tensor; NULL if the state is whole */
    uint64_t hash;
};

static int make_tensor(struct beginning *beginning, int index, float *values, struct error *error)
{
    const struct resolved_run *resolved = beginning->engine->resolved;
    const int found =
        matched_weights_read(beginning->weights, resolved->model, index, values, error);

    if (found < 0 || (found == 0 && resolved_initialise(resolved, index, values, error) < 0))
        return -1;
    if (beginning->weights)
        beginning->hash += origin_hash_tensor(&resolved->model->tensors[index], values);
    return 0;
}

/* Collective, with one outcome. */
static int share_tensor(struct beginning *beginning, int index, struct error *error)
{
    const struct engine *engine = beginning->engine;
    const struct cluster *cluster = engine->backend->options.cluster;
    const struct tensor *tensor = &engine->resolved->model->tensors[index];
    float *values = beginning->room ? beginning->room : beginning->state + tensor->offset;
    const int result = cluster->rank == 0 ? make_tensor(beginning, index, values, error) : 0;

    watchdog_progress();
    if (cluster_agree(cluster, result, error) < 0)
        return -1;
    cluster_broadcast(cluster, 0, values, tensor->count * sizeof *values);
    if (beginning->room)
        sharding_keep(&engine->sharding, tensor->offset, tensor->count, values, beginning->state);
    return 0;
}

static void draw_slices(const struct engine *engine, float *state)
{
    const struct model *model = engine->resolved->model;
    const uint64_t seed = (uint64_t)config_integer(engine->resolved->config, "run.seed");

    for (int i = 0; i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];
        const struct held_range held =
            sharding_held(&engine->sharding, tensor->offset, tensor->count);

        if (held.count > 0)
            tensor_initialise(tensor, seed, held.first - tensor->offset, held.count,
                              state + held.local);
        watchdog_progress();
    }
}

int restore_first_state(const struct engine *engine, const struct matched_weights *weights,
                        float *state, char hash[HEADER_HASH_BYTES], struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    const struct model *model = engine->resolved->model;
    const bool has_weights = cluster_any(cluster, weights != NULL);
    struct beginning beginning = {engine, weights};
    int result = 0;

    /* Otherwise only rank 0 can make the tensors. */
    if (!has_weights && !engine->resolved->import) {
        draw_slices(engine, state);
        return 0;
    }

    beginning.state = state;
    if (engine->sharding.mode != SHARD_NONE &&
        !(beginning.room = memory_allocate(stored_largest_tensor(model), sizeof *state, error)))
        result = -1;

    result = cluster_agree(cluster, result, error);
    for (int i = 0; result == 0 && i < model->tensor_count; i++)
        result = share_tensor(&beginning, i, error);
    free(beginning.room);

    cluster_broadcast(cluster, 0, &beginning.hash, sizeof beginning.hash);
    if (has_weights)
        origin_spell_hash(hash, beginning.hash);
    return result;
}

static int read_slices(const struct engine *engine, const struct checkpoint_identity *checkpoint,
                       const struct checkpoint_arrays *arrays, struct error *error)
{
    const struct sharding *sharding = &engine->sharding;
    const char *const *moment_names = engine->own_update.moment_names;
    int vectors = CHECKPOINT_MOMENTS;
    size_t count = 0;

    while (arrays->moments && moment_names[vectors - CHECKPOINT_MOMENTS])
        vectors++;

    struct checkpoint_range *ranges =
        memory_allocate((size_t)vectors * sharding->bucket_count, sizeof *ranges, error);
    if (!ranges)
        return -1;

    for (int vector = 0; vector < vectors; vector++) {
        float *values = snapshot_vector(engine, arrays, vector);

        for (size_t i = 0; values && i < sharding->bucket_count; i++) {
            const struct held_range *held = &sharding->ranges[i];

            if (vector < CHECKPOINT_MOMENTS || held->first < engine->resolved->model->trained_end)
                ranges[count++] = (struct checkpoint_range){vector, held->first, held->count,
                                                            values + held->local};
        }
    }

    const int result = checkpoint_read_ranges(checkpoint, engine->resolved->model, moment_names,
                                              ranges, count, error);
    free(ranges);
    return result;
}

int restore_slices(const struct engine *engine, const struct checkpoint_identity *verified,
                   const struct checkpoint_arrays *arrays, struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    struct checkpoint_identity checkpoint = {0};

    if (cluster->rank == 0)
        checkpoint = *verified;
    cluster_broadcast(cluster, 0, &checkpoint, sizeof checkpoint);

    const int result = read_slices(engine, &checkpoint, arrays, error);
    if (result < 0 && !file_exists(checkpoint.path.text))
        error_append(error, "; with train.shard, every rank reads the checkpoint, so keep it on a "
                            "file system that all nodes share");
    return cluster_agree(cluster, result, error);
}

/* Rank 0 reads all of them or, for sharded ranks, verifies them. */
int restore_weights(const struct engine *engine, const char *path, bool is_average, float *state,
                    int64_t *step, const char *if_misfit, struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    const bool is_sharded = engine->sharding.mode != SHARD_NONE;
    struct checkpoint_arrays arrays = {.model = engine->resolved->model};
    struct checkpoint_target target = {.arrays = arrays};
    int result = 0;

    *(is_average ? &arrays.average : &arrays.state) = state;
    if (is_sharded)
        target.arrays.elsewhere = 1U << (is_average ? CHECKPOINT_AVERAGE : CHECKPOINT_STATE);
    else
        target.arrays = arrays;

    if (cluster->rank == 0) {
        struct checkpoint_summary summary;

        result = checkpoint_load(path, &target, &summary, error);
        *step = summary.header.step;
        free(summary.config);
        extras_release(&target.extras);
    }
    if (result == 0 && target.misfit[0])
        result =
            error_input(error, "the model does not fit %s: %s; %s", path, target.misfit, if_misfit);
    if (cluster_agree(cluster, result, error) < 0)
        return -1;

    if (is_sharded)
        return restore_slices(engine, &target.identity, &arrays, error);
    cluster_broadcast(cluster, 0, state, engine->state_floats * sizeof *state);
    return 0;
}

int restore_statistics(const struct engine *engine, float *state, struct error *error)
{
    for (int i = 0; i < engine->resolved->task_count; i++) {
        if (resolved_copy_statistics(resolved_task(engine->resolved, i), &engine->sharding, state,
                                     error) < 0)
            return -1;
    }
    return 0;
}
