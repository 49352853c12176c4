#include "train/replicas.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    BLOCK_FLOATS = 1 << 18,
    MAX_NAMED = 8
};

static uint64_t hash_block(uint64_t hash, const float *block, size_t count)
{
    return XXH3_64bits_withSeed(block, count * sizeof *block, hash);
}

static int hash_on_device(const struct engine *engine, uint64_t *hash, struct error *error)
{
    const size_t total = engine->resolved->model->state_count;
    float *block = memory_allocate(BLOCK_FLOATS, sizeof *block, error);
    int result = block ? 0 : -1;

    for (size_t done = 0; result == 0 && done < total; done += BLOCK_FLOATS) {
        const size_t count = MIN_OF(BLOCK_FLOATS, total - done);

        result = backend_download(engine->backend, block, engine->state + done,
                                  count * sizeof *block, error);
        *hash = hash_block(*hash, block, count);
    }
    free(block);
    return result;
}

struct replica *replicas_gather(const struct engine *engine, bool defers, int result,
                                struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    struct replica *replicas = memory_allocate((size_t)cluster->size, sizeof *replicas, error);

    if (!replicas)
        result = -1;
    if (result == 0 && (defers ? cluster->rank > 0 : cluster->size > 1))
        result = hash_on_device(engine, &replicas[cluster->rank].hash, error);
    if (cluster_agree(cluster, result, error) < 0 || !replicas) {
        free(replicas);
        return NULL;
    }

    memcpy(replicas[cluster->rank].host, cluster->host, sizeof cluster->host);
    cluster_gather(cluster, replicas, sizeof *replicas);
    return replicas;
}

static int count_alike(const struct replica *replicas, int count, uint64_t hash)
{
    int alike = 0;

    for (int rank = 0; rank < count; rank++)
        alike += replicas[rank].hash == hash;
    return alike;
}

int replicas_compare(struct replica *replicas, int count, const struct model *model,
                     const float *state, struct error *error)
{
    int usual = 0;
    int named = 0;

    for (size_t done = 0; state && count > 1 && done < model->state_count; done += BLOCK_FLOATS)
        replicas[0].hash = hash_block(replicas[0].hash, state + done,
                                      MIN_OF(BLOCK_FLOATS, model->state_count - done));
    if (count_alike(replicas, count, replicas[0].hash) == count)
        return 0;

    for (int rank = 1; rank < count; rank++) {
        if (count_alike(replicas, count, replicas[rank].hash) >
            count_alike(replicas, count, replicas[usual].hash))
            usual = rank;
    }

    error_describe(error, STINT_FAILED, "the weights of");
    for (int rank = 0; rank < count; rank++) {
        if (replicas[rank].hash != replicas[usual].hash && named++ < MAX_NAMED)
            error_append(error, "%s rank %d on %s", named > 1 ? "," : "", rank,
                         replicas[rank].host);
    }
    if (named > MAX_NAMED)
        error_append(error, " and %d more", named - MAX_NAMED);
    error_append(error, " differ from those of rank %d on %s", usual, replicas[usual].host);
    if (count - named > 1)
        error_append(error, " and %d other%s", count - named - 1, text_plural(count - named - 1));
    return -1;
}
