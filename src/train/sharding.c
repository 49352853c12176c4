#include "train/sharding.h"

#include "train/exchange/route.h"

#include <stdlib.h>
#include <string.h>

enum {
    PIECE_FLOATS = PIECE_LINE * PIECE_MAX_LINES,

    /* A bucket ends once it has so many floats, or in a small model that share of the state. */
    BUCKET_FLOATS = 1 << 22,
    BUCKET_SHARE = 32
};

const char *const shard_mode_names[SHARD_MODES] = {
    [SHARD_NONE] = "none",
    [SHARD_OPTIMIZER] = "optimizer",
    [SHARD_ALL] = "all",
};

static int compare_offsets(const void *left, const void *right)
{
    const struct tensor *a = *(const struct tensor *const *)left;
    const struct tensor *b = *(const struct tensor *const *)right;

    return (a->offset > b->offset) - (a->offset < b->offset);
}

static size_t end_of(const struct tensor *tensor)
{
    return tensor->offset + ROUND_UP(tensor->count, OP_ALIGNMENT / sizeof(float));
}

/* Adds a bucket of tensors that are neighbours, in slices as even as their pieces allow. */
static void add_bucket(struct sharding *sharding, const struct tensor *const *tensors, size_t end)
{
    const size_t parts = (size_t)sharding->parts;
    const size_t first = tensors[0]->offset;
    size_t *cuts = sharding->cuts + sharding->bucket_count++ * parts;

    cuts[0] = first;
    for (size_t part = 1; part < parts; part++) {
        const size_t even = first + (end - first) * part / parts;

        while (end_of(*tensors) <= even)
            tensors++;

        const size_t pieces = (even - tensors[0]->offset + PIECE_FLOATS / 2) / PIECE_FLOATS;
        cuts[part] = MIN_OF(tensors[0]->offset + pieces * PIECE_FLOATS, end_of(*tensors));
    }
    cuts[parts] = end;
}

/* Tensors of different kinds or tasks are used at different times, so they share no bucket. The
 * statistics of the samples, which follow all tensors, are the last. */
static int cut(struct sharding *sharding, const struct model *model, struct error *error)
{
    const size_t enough = MIN_OF(model->state_count / BUCKET_SHARE, BUCKET_FLOATS);
    const struct tensor **sorted =
        memory_allocate((size_t)model->tensor_count, sizeof(struct tensor *), error);
    struct tensor statistics = {0};
    size_t count = 0;

    if (!sorted)
        return -1;
    for (int i = 0; i < model->tensor_count; i++) {
        if (model->tensors[i].count > 0)
            sorted[count++] = &model->tensors[i];
    }
    qsort(sorted, count, sizeof(struct tensor *), compare_offsets);

    for (size_t first = 0, end = 1; first < count; end++) {
        statistics.offset = end_of(sorted[end - 1]);
        if (end == count || statistics.offset - sorted[first]->offset >= enough ||
            sorted[end]->kind != sorted[first]->kind || sorted[end]->task != sorted[first]->task) {
            add_bucket(sharding, sorted + first, statistics.offset);
            first = end;
        }
    }
    free(sorted);

    statistics.count = model->state_count - statistics.offset;
    add_bucket(sharding, &(const struct tensor *){&statistics}, model->state_count);
    return 0;
}

static int own_part(const struct cluster *cluster)
{
    const struct route route = route_plan(cluster, cluster->size);

    if (route.leg_count == 0)
        return 0;

    const struct leg *last = &route.legs[route.leg_count - 1];
    const struct span part = last->members[last->self].part;
    return span_size(part) > 0 ? part.first : NONE;
}

int sharding_plan(struct sharding *sharding, enum shard_mode mode, const struct model *model,
                  const struct cluster *cluster, struct error *error)
{
    const bool whole = mode == SHARD_NONE;
    const size_t max_buckets = (size_t)model->tensor_count + 1;

    *sharding =
        (struct sharding){mode, whole ? 1 : route_parts(cluster), whole ? 0 : own_part(cluster)};
    sharding->cuts =
        memory_allocate(max_buckets * (size_t)sharding->parts + 1, sizeof(size_t), error);
    sharding->ranges = memory_allocate(max_buckets, sizeof *sharding->ranges, error);
    if (!sharding->cuts || !sharding->ranges || (!whole && cut(sharding, model, error) < 0))
        return -1;
    if (whole)
        sharding->cuts[++sharding->bucket_count] = model->state_count;

    for (size_t bucket = 0, local = 0; bucket < sharding->bucket_count; bucket++) {
        const size_t *own = sharding_cuts(sharding, bucket) + MAX_OF(sharding->part, 0);

        sharding->ranges[bucket] =
            (struct held_range){own[0], sharding->part == NONE ? 0 : own[1] - own[0], local};
        local += sharding->ranges[bucket].count;
    }
    return 0;
}

void sharding_release(struct sharding *sharding)
{
    free(sharding->ranges);
    free(sharding->cuts);
    *sharding = (struct sharding){0};
}

size_t sharding_bucket(const struct sharding *sharding, size_t offset)
{
    size_t first = 0;

    for (size_t end = sharding->bucket_count; end - first > 1;) {
        const size_t middle = (first + end) / 2;

        *(*sharding_cuts(sharding, middle) <= offset ? &first : &end) = middle;
    }
    return first;
}

size_t sharding_local(const struct sharding *sharding, size_t offset)
{
    return sharding_held(sharding, offset, 0).local;
}

struct held_range sharding_held(const struct sharding *sharding, size_t first, size_t count)
{
    const struct held_range own = sharding->ranges[sharding_bucket(sharding, first)];
    const size_t begin = MIN_OF(MAX_OF(first, own.first), own.first + own.count);
    const size_t end = MIN_OF(MAX_OF(first + count, begin), own.first + own.count);

    return (struct held_range){begin, end - begin, own.local + begin - own.first};
}

void sharding_keep(const struct sharding *sharding, size_t first, size_t count, const float *values,
                   float *local)
{
    const struct held_range held = sharding_held(sharding, first, count);

    if (held.count > 0)
        memcpy(local + held.local, values + (held.first - first), held.count * sizeof *local);
}
