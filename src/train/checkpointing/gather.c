#include "train/checkpointing/gather.h"

#include "train/checkpointing/snapshot.h"

#include <stdlib.h>

struct gathering {
    const struct engine *engine;
    const struct cluster *cluster;
    int *slices; /* which one of each bucket every rank holds, or NONE */
    struct transfer *transfers;
    size_t count;
    size_t capacity;
    float *staging; /* on the host, for what a device sends */
    size_t staged;
    struct error *error;
};

static struct held_range held_of(const struct engine *engine, const struct gathered_tensor *wanted)
{
    const struct tensor *tensor = wanted->stored->tensor;

    return sharding_held(&engine->sharding, tensor->offset, tensor->count);
}

static int add_transfer(struct gathering *gathering, struct transfer transfer)
{
    if (memory_reserve(&gathering->transfers, &gathering->capacity, gathering->count + 1,
                       sizeof transfer, gathering->error) < 0)
        return -1;
    gathering->transfers[gathering->count++] = transfer;
    return 0;
}

static int expect_slices(struct gathering *gathering, const struct gathered_tensor *wanted)
{
    const struct sharding *sharding = &gathering->engine->sharding;
    const struct tensor *tensor = wanted->stored->tensor;
    const size_t *cuts = sharding_cuts(sharding, sharding_bucket(sharding, tensor->offset));

    for (int rank = 0; rank < gathering->cluster->size; rank++) {
        const int slice = gathering->slices[rank];

        if (rank == wanted->rank || slice == NONE)
            continue;

        const size_t first = MAX_OF(cuts[slice], tensor->offset);
        const size_t end = MIN_OF(cuts[slice + 1], tensor->offset + tensor->count);
        if (first < end &&
            add_transfer(gathering,
                         (struct transfer){rank, true, wanted->values + (first - tensor->offset),
                                           end - first}) < 0)
            return -1;
    }
    return 0;
}

static int prepare(struct gathering *gathering, const struct gathered_tensor *wanted)
{
    const struct engine *engine = gathering->engine;
    const struct checkpoint_arrays arrays = snapshot_of_engine(engine);
    const struct held_range held = held_of(engine, wanted);
    const bool is_sharded = engine->sharding.mode != SHARD_NONE;
    const bool is_own = wanted->rank == gathering->cluster->rank;
    float *values = snapshot_vector(engine, &arrays, wanted->stored->vector) + held.local;

    if (is_own && is_sharded && expect_slices(gathering, wanted) < 0)
        return -1;
    if (held.count == 0 || !(is_own || is_sharded))
        return 0;

    if (is_own || !engine->backend->on_host) {
        float *copy = is_own ? wanted->values + (held.first - wanted->stored->tensor->offset)
                             : gathering->staging + gathering->staged;

        snapshot_copy_out(engine->backend, copy, values, held.count * sizeof *values);
        values = copy;
    }
    if (is_own)
        return 0;
    gathering->staged += held.count;
    return add_transfer(gathering, (struct transfer){wanted->rank, false, values, held.count});
}

static size_t floats_to_stage(const struct gathering *gathering,
                              const struct gathered_tensor *tensors, size_t count)
{
    const struct engine *engine = gathering->engine;
    size_t floats = 0;

    if (engine->backend->on_host || engine->sharding.mode == SHARD_NONE)
        return 0;
    for (size_t i = 0; i < count; i++)
        floats +=
            tensors[i].rank == gathering->cluster->rank ? 0 : held_of(engine, &tensors[i]).count;
    return floats;
}

int gather_tensors(const struct engine *engine, const struct gathered_tensor *tensors, size_t count,
                   int result, struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    struct gathering gathering = {engine, cluster, .error = error};

    gathering.slices = memory_allocate((size_t)cluster->size, sizeof(int), error);
    gathering.staging =
        memory_allocate(floats_to_stage(&gathering, tensors, count), sizeof(float), error);
    result = cluster_agree(cluster, gathering.slices && gathering.staging ? result : -1, error);
    if (result == 0 && gathering.slices) {
        gathering.slices[cluster->rank] = engine->sharding.part;
        cluster_gather(cluster, gathering.slices, sizeof(int));

        for (size_t i = 0; result == 0 && i < count; i++)
            result = prepare(&gathering, &tensors[i]);

        /* Even after a failure, no copy may be under way when its memory is freed. */
        result =
            cluster_agree(cluster, backend_finish(engine->backend, error) < 0 ? -1 : result, error);
    }
    if (result == 0)
        cluster_transfer(cluster, gathering.transfers, gathering.count);

    free(gathering.transfers);
    free(gathering.staging);
    free(gathering.slices);
    return result;
}
