#include "jobs/train/footprint.h"

#include "base/log.h"
#include "cluster/grant.h"
#include "store/checkpoint/stored.h"
#include "train/checkpointing/in_parts.h"

#include <stdio.h>

#define MEBIBYTE ((size_t)1 << 20)

/* The program and its libraries, once it has done a step. */
#define PROGRAM_BYTES (40 * MEBIBYTE)

/* MPI's buffers, oneDNN's kernels, and the batch script with its srun. */
#define HOST_MARGIN_BYTES (160 * MEBIBYTE)

/* CUDA's context, and what cuDNN, cuBLASLt and NCCL load. */
#define GPU_MARGIN_BYTES (3072 * MEBIBYTE)

enum {
    MARGIN_SHARE = 16,   /* one part in so many of the rest is added to the margin */
    MIN_CACHE_SHARE = 16 /* and one of the grant goes to the caches before the margin */
};

size_t footprint_least(struct footprint footprint)
{
    return footprint.tensors + footprint.fixed;
}

size_t footprint_whole(struct footprint footprint)
{
    return footprint_least(footprint) + footprint.margin + footprint.cache;
}

struct phrase footprint_text(size_t bytes)
{
    const size_t mebibytes = DIVIDE_UP(bytes, MEBIBYTE);
    struct phrase phrase;

    if (mebibytes > 10000)
        snprintf(phrase.text, sizeof phrase.text, "%zuG", DIVIDE_UP(mebibytes, 1024));
    else
        snprintf(phrase.text, sizeof phrase.text, "%zuM", ROUND_UP(mebibytes, 10));
    return phrase;
}

/* Of the run's vectors. A rank's own pass through the host when they are loaded, unless they are
 * sharded and lie there anyway. */
static size_t copied_bytes(const struct resolved_run *resolved, const struct layout *layout,
                           bool on_host)
{
    const size_t own = (layout->state_floats + layout->kept_floats) * sizeof(float);
    struct checkpoint_cost cost;
    struct error ignored;

    if (layout->shard == SHARD_NONE ||
        in_parts_cost(&cost, resolved, layout->shard, layout->exchange.cluster->size, &ignored) < 0)
        return own;
    return MAX_OF(cost.rank_bytes, on_host ? 0 : own);
}

/* `host` is the back end if tensors lie on the host, and else NULL. */
static struct footprint count(const struct resolved_run *resolved, const struct layout *layout,
                              struct backend *host)
{
    struct footprint footprint = {
        .tensors = host ? layout->bytes : 0,
        .fixed = PROGRAM_BYTES + copied_bytes(resolved, layout, host),
        .margin = host ? HOST_MARGIN_BYTES : GPU_MARGIN_BYTES,
    };

    for (int i = 0; i < resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(resolved, i);
        const size_t batches = LOADER_BUFFERS * layout_batch(layout, task).bytes;
        const size_t cache = data_cache_bytes(task->data);

        footprint.fixed += batches;
        footprint.cache += cache;

        /* An evaluation has batches of its own. */
        footprint.margin += data_memory_bytes(task->data) - cache + batches;
    }

    /* A bound, which counts each weight for every operation on it. Half of it is ample. */
    footprint.margin += host ? layout_program_bytes(layout, resolved, host) / 2 : 0;

    /* Weights that the run starts from are read a tensor at a time, and reordered. */
    if (config_has(resolved->config, "model.weights"))
        footprint.margin += 2 * stored_largest_tensor(resolved->model) * sizeof(float);
    footprint.margin += (footprint_least(footprint) + footprint.cache) / MARGIN_SHARE;
    return footprint;
}

struct footprint footprint_plan(const struct resolved_run *resolved, const struct cluster *cluster,
                                int ranks, bool on_gpu)
{
    /* The processor here need not have the run's precision, and fp32 takes the most room. */
    const struct backend_options options = {
        .cluster = cluster,
        .device = DEVICE_CPU,
        .precision = PRECISION_FP32,
        .threads = cluster->cpus,
    };
    struct error ignored;
    struct backend *host = on_gpu ? NULL : backend_create(&options, &ignored);
    struct footprint largest = {0};

    /* The first rank or the last has as many slots as any. */
    for (int end = 0; end < 2; end++) {
        const int rank = end * (ranks - 1);
        const struct cluster one = {
            .rank = rank, .position = rank, .size = ranks, .local_size = ranks, .nodes = 1};
        const struct layout layout =
            layout_plan(resolved, &one, (enum shard_mode)layout_modes(resolved, &one).first,
                        host ? host->max_workers : 1, host ? host->bucket_bytes : 0);
        const struct footprint footprint = count(resolved, &layout, host);

        if (footprint_whole(footprint) > footprint_whole(largest))
            largest = footprint;
    }
    backend_destroy(host);
    return largest;
}

static size_t less(size_t bytes, size_t taken)
{
    return bytes > taken ? bytes - taken : 0;
}

static void append_remedy(struct error *error, struct grant grant, size_t node_bytes)
{
    if (grant.grantor == GRANTOR_SLURM)
        error_append(error, ". The job was granted %s on this node; submit it with --mem=%s",
                     text_bytes((double)grant.bytes).text, footprint_text(node_bytes).text);
    else if (grant.grantor == GRANTOR_CGROUP)
        error_append(error, ". This process's cgroup has a limit of %s; raise it to %s",
                     text_bytes((double)grant.bytes).text, text_bytes((double)node_bytes).text);
    else
        error_append(error, ". Take a machine with %s, or start fewer ranks on this one",
                     text_bytes((double)node_bytes).text);
}

/* Each task keeps its share of `room`. */
static int shrink_caches(const struct resolved_run *resolved, size_t wanted, size_t room,
                         struct error *error)
{
    for (int i = 0; i < resolved->task_count; i++) {
        struct data *data = resolved_task(resolved, i)->data;
        const double share = (double)data_cache_bytes(data) / (double)wanted;

        if (data_limit_cache(data, (size_t)(share * (double)room), error) < 0)
            return -1;
    }
    return 0;
}

/* Threads are worth more than all of the margin, much of which is seldom used. */
static bool is_tight(struct footprint footprint, size_t share)
{
    return footprint_least(footprint) + footprint.margin / 2 > share;
}

/* Where one worker is too much for the host in the layout's mode, takes the first further mode in
 * which it is not. Failing that, it takes the first that can run at all, or else the smallest. */
static void shard_to_fit(struct layout *layout, const struct resolved_run *resolved,
                         struct backend *backend, size_t share)
{
    const struct cluster *cluster = backend->options.cluster;
    const int end = layout_modes(resolved, cluster).end;
    size_t chosen_bytes = SIZE_MAX;

    for (enum shard_mode mode = layout->shard; (int)mode < end; mode++) {
        struct layout other = layout_plan(resolved, cluster, mode, 1, backend->bucket_bytes);
        const struct footprint footprint =
            count(resolved, &other, backend->on_host ? backend : NULL);
        const bool is_ample = !is_tight(footprint, share);
        const bool is_nearer = chosen_bytes > share && footprint_least(footprint) < chosen_bytes;

        if (!(is_ample || is_nearer) || !layout_fits(&other, resolved, backend, mode))
            continue;
        *layout = other;
        chosen_bytes = footprint_least(footprint);
        if (is_ample)
            return;
    }
}

int footprint_fit(struct layout *layout, const struct resolved_run *resolved,
                  struct backend *backend, struct error *error)
{
    if (layout_fit(layout, resolved, backend, error) < 0)
        return -1;

    const struct cluster *cluster = backend->options.cluster;
    struct backend *host = backend->on_host ? backend : NULL;
    const struct grant grant = grant_detect();
    const size_t share = grant.bytes / (size_t)cluster->local_size;

    shard_to_fit(layout, resolved, backend, share);

    const int max_workers = layout->workers;
    const struct footprint wanted = count(resolved, layout, host);
    const size_t node_bytes = footprint_whole(wanted) * (size_t)cluster->local_size;
    const size_t least_cache = MIN_OF(wanted.cache, share / MIN_CACHE_SHARE);

    while (host && layout->workers > 1 && is_tight(count(resolved, layout, host), share))
        *layout = layout_plan(resolved, cluster, layout->shard, layout->workers - 1,
                              backend->bucket_bytes);

    const struct footprint fitted = count(resolved, layout, host);
    if (footprint_least(fitted) > share) {
        error_describe(error, STINT_BAD_INPUT,
                       "training needs at least %s of host memory with train.micro_batch=%d, but "
                       "this rank has %s",
                       text_bytes((double)footprint_least(fitted)).text,
                       resolved->plan_options.micro_batch, text_bytes((double)share).text);
        append_remedy(error, grant, node_bytes);
        return -1;
    }

    const size_t spare = share - footprint_least(fitted);
    const size_t room = MAX_OF(less(spare, fitted.margin), MIN_OF(least_cache, spare / 2));
    struct error note = {0};

    if (layout->workers < max_workers)
        error_append(&note, "; it computes slots %d at a time, not %d", layout->workers,
                     max_workers);
    if (room < fitted.cache)
        error_append(&note, "; its cache of samples shrinks from %s to %s",
                     text_bytes((double)fitted.cache).text, text_bytes((double)room).text);
    if (note.message[0]) {
        append_remedy(&note, grant, node_bytes);
        log_note("each rank has %s of memory%s", text_bytes((double)share).text, note.message);
    }
    return room < fitted.cache ? shrink_caches(resolved, fitted.cache, room, error) : 0;
}
