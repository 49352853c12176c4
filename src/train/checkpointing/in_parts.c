#include "train/checkpointing/in_parts.h"

#include "base/log.h"
#include "train/checkpointing/gather.h"
#include "train/checkpointing/part_writer.h"
#include "train/checkpointing/snapshot.h"

#include <stdlib.h>
#include <string.h>

/* A single file can be copied by itself, so a run keeps to one for as long as that costs little. A
 * sharded run would have to gather it on one rank. */
#define SHARDED_LIMIT 0x1p27
#define WHOLE_LIMIT 0x1p31
#define PART_BYTES 0x1p26
#define PARTS_IN_A_GIVEN_LIMIT 8

static int cut(struct parts *parts, const struct resolved_run *resolved, enum shard_mode mode,
               struct error *error)
{
    const struct checkpoint_arrays arrays = snapshot_elsewhere(resolved);

    if (config_is_auto(resolved->config, "checkpoint.parts_above"))
        return parts_cut(parts, &arrays, mode == SHARD_NONE ? WHOLE_LIMIT : SHARDED_LIMIT,
                         PART_BYTES, error);

    const double limit = (double)config_integer(resolved->config, "checkpoint.parts_above");
    return parts_cut(parts, &arrays, limit, limit / PARTS_IN_A_GIVEN_LIMIT, error);
}

/* Each part goes to the rank that has least so far. `loads` are in floats; a rank that begins with
 * SIZE_MAX gets none. */
static int assign_next(const struct checkpoint_part *part, size_t *loads, int ranks)
{
    int least = 0;

    for (int rank = 1; rank < ranks; rank++)
        least = loads[rank] < loads[least] ? rank : least;
    loads[least] += part->floats;
    return least;
}

int in_parts_cost(struct checkpoint_cost *cost, const struct resolved_run *resolved,
                  enum shard_mode mode, int ranks, struct error *error)
{
    struct parts parts;
    size_t *loads = cut(&parts, resolved, mode, error) < 0
                        ? NULL
                        : memory_allocate((size_t)ranks, sizeof *loads, error);
    const int result = loads ? 0 : -1;

    *cost = (struct checkpoint_cost){parts.floats * sizeof(float), parts.count};
    cost->rank_bytes = parts.count == 0 ? cost->bytes : 0;
    for (size_t i = 0; loads && i < parts.count; i++) {
        const int rank = assign_next(&parts.items[i], loads, ranks);

        cost->rank_bytes = MAX_OF(cost->rank_bytes, loads[rank] * sizeof(float));
    }
    free(loads);
    parts_release(&parts);
    return result;
}

static const struct cluster *cluster_of(const struct in_parts *saving)
{
    return saving->engine->backend->options.cluster;
}

/* Collective. A rank that does not see the claim, as when the folder is on rank 0's own disk,
 * writes nothing. */
static void assign(struct in_parts *saving, const struct folder *folder, size_t *loads)
{
    const struct cluster *cluster = cluster_of(saving);
    struct path stage = {""};

    if (cluster->rank == 0) {
        saving->folder = folder->path;
        stage = claim_stage(folder->claim);
        log_note("checkpoints keep their tensors in %s/" PARTS_FOLDER
                 "/, so copy the run's whole folder, or use 'stint export'",
                 folder->path.text);
    }
    cluster_broadcast(cluster, 0, &saving->folder, sizeof saving->folder);
    cluster_broadcast(cluster, 0, &stage, sizeof stage);
    if (cluster->rank > 0) {
        file_fence_join(saving->folder.text, stage.text, cluster->rank);
        loads[cluster->rank] = file_exists(stage.text) ? 0 : SIZE_MAX;
    }
    cluster_gather(cluster, loads, sizeof *loads);

    for (size_t i = 0; i < saving->parts.count; i++)
        saving->writers[i] = assign_next(&saving->parts.items[i], loads, cluster->size);
}

static int prepare(struct in_parts *saving, struct error *error)
{
    const struct resolved_run *resolved = saving->engine->resolved;

    if (cut(&saving->parts, resolved, saving->engine->sharding.mode, error) < 0)
        return -1;
    if (saving->parts.count == 0)
        return 0;

    saving->writers = memory_allocate(saving->parts.count, sizeof *saving->writers, error);
    saving->checksums = memory_allocate(saving->parts.count, sizeof *saving->checksums, error);
    if (saving->writers && saving->checksums)
        saving->writer = part_writer_create(
            &saving->parts, saving->checksums, resolved->model, saving->folder.text,
            config_real(resolved->config, "checkpoint.retry_seconds"), error);
    return saving->writer ? 0 : -1;
}

int in_parts_create(struct in_parts **saving, const struct engine *engine,
                    const struct folder *folder, struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    struct in_parts *own = memory_allocate(1, sizeof *own, error);
    size_t *loads = memory_allocate((size_t)cluster->size, sizeof *loads, error);

    if (own)
        own->engine = engine;

    const int result = cluster_agree(cluster, own && loads ? prepare(own, error) : -1, error);

    *saving = result == 0 && own && loads && own->writer ? own : NULL;
    if (*saving)
        assign(own, folder, loads);
    else
        in_parts_destroy(own);
    free(loads);
    return result;
}

void in_parts_destroy(struct in_parts *saving)
{
    if (!saving)
        return;

    part_writer_destroy(saving->writer);
    if (cluster_of(saving)->rank > 0)
        file_fence(NULL, NULL);
    parts_release(&saving->parts);
    free(saving->writers);
    free(saving->checksums);
    free(saving);
}

/* A round is a run of parts that go to different ranks, so that those receive at the same time. */
static size_t end_of_round(const struct in_parts *saving, size_t first)
{
    for (size_t end = first + 1; end < saving->parts.count; end++) {
        for (size_t earlier = first; earlier < end; earlier++) {
            if (saving->writers[earlier] == saving->writers[end])
                return end;
        }
    }
    return saving->parts.count;
}

/* Collective, with one outcome. `result` is this rank's so far. */
static int write_round(struct in_parts *saving, int64_t step, size_t first, size_t end, int result,
                       struct error *error)
{
    const struct checkpoint_part *parts = saving->parts.items;
    const size_t count =
        (size_t)(parts[end - 1].tensors - parts[first].tensors) + parts[end - 1].count;
    struct gathered_tensor *tensors = memory_allocate(count, sizeof *tensors, error);
    struct gathered_tensor *next = tensors;
    float *values = NULL;
    size_t own = 0;

    for (size_t index = first; tensors && index < end; index++) {
        const struct checkpoint_part *part = &parts[index];
        float *place = NULL;

        if (result == 0 && saving->writers[index] == cluster_of(saving)->rank) {
            own = index;
            place = values = memory_allocate_aligned(part->floats * sizeof *values, error);
            result = values ? 0 : -1;
        }
        for (size_t i = 0; i < part->count; i++) {
            *next++ = (struct gathered_tensor){&part->tensors[i], saving->writers[index], place};
            place = place ? place + part->tensors[i].tensor->count : NULL;
        }
    }

    result =
        gather_tensors(saving->engine, tensors, tensors ? count : 0, tensors ? result : -1, error);
    free(tensors);
    if (result == 0 && values)
        part_writer_submit(saving->writer, step, own, values);
    else
        free(values);
    return result;
}

int in_parts_write(struct in_parts *saving, int64_t step, bool awaited, struct error *error)
{
    memset(saving->checksums, 0, saving->parts.count * sizeof *saving->checksums);
    for (size_t first = 0, end; first < saving->parts.count; first = end) {
        const int polled = part_writer_poll(saving->writer, awaited, error);

        end = end_of_round(saving, first);
        if (write_round(saving, step, first, end, MIN_OF(polled, 0), error) < 0)
            return -1;
    }
    saving->is_pending = true;
    return 0;
}

int in_parts_poll(struct in_parts *saving, bool wait, struct error *error)
{
    return part_writer_poll(saving->writer, wait, error);
}

/* The others' checksums are zero on each rank, so they are summed, as words that a double holds. */
void in_parts_collect(struct in_parts *saving)
{
    enum {
        BLOCK_WORDS = 1024
    };
    const size_t total = saving->parts.count * sizeof *saving->checksums / sizeof(uint32_t);

    for (size_t done = 0; done < total; done += BLOCK_WORDS) {
        const size_t count = MIN_OF(total - done, BLOCK_WORDS);
        char *bytes = (char *)saving->checksums + done * sizeof(uint32_t);
        uint32_t words[BLOCK_WORDS];
        double sums[BLOCK_WORDS];

        memcpy(words, bytes, count * sizeof *words);
        for (size_t i = 0; i < count; i++)
            sums[i] = words[i];
        cluster_sum_counts(cluster_of(saving), sums, count);
        for (size_t i = 0; i < count; i++)
            words[i] = (uint32_t)sums[i];
        memcpy(bytes, words, count * sizeof *words);
    }
    saving->is_pending = false;
}
