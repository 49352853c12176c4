#include "train/layout.h"

#include "base/text.h"
#include "train/exchange/route.h"
#include "train/optimizer/sharded_update.h"
#include "train/residency.h"

#include <stdlib.h>

int layout_worker_vectors(const struct layout *layout, int worker)
{
    const struct span range = span_share(layout->tree_range, layout->workers, worker);
    struct span stack[TREE_MAX_SPANS];
    int most = 0;

    for (int slot = range.first, depth = 0; slot < range.end; slot++) {
        stack[depth++] = (struct span){slot, slot + 1};
        most = MAX_OF(most, depth);
        depth = tree_fold(layout->tree_slots, stack, depth);
    }
    return most;
}

struct batch_layout layout_batch(const struct layout *layout, const struct resolved_run *task)
{
    return batch_layout(&task->model->form,
                        span_size(layout->slots) * task->plan_options.micro_batch);
}

size_t layout_vectors(const struct layout *layout)
{
    size_t vectors = layout->workers == 0;

    if (layout->shard != SHARD_NONE)
        return (size_t)exchange_stack_depth(&layout->exchange);
    for (int worker = 0; worker < layout->workers; worker++)
        vectors += (size_t)layout_worker_vectors(layout, worker);
    return vectors;
}

static void count_bytes(struct layout *layout, const struct resolved_run *resolved,
                        size_t optimizer_bytes)
{
    for (int i = 0; i < resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(resolved, i);

        layout->scratch_bytes = MAX_OF(layout->scratch_bytes, task->plan->scratch_bytes);
        layout->bytes += (size_t)span_size(layout->slots) * task->plan->output_bytes +
                         2 * layout_batch(layout, task).bytes;
    }

    const size_t floats = layout->state_floats + layout_vectors(layout) * layout->result_floats +
                          layout->gathered_floats + (size_t)layout->workers * layout->window_floats;
    layout->bytes += floats * sizeof(float) + optimizer_bytes +
                     (size_t)layout->workers * layout->scratch_bytes +
                     exchange_inbox_bytes(&layout->exchange);
}

/* As few as finish in the same number of turns. */
static int workers_for(int slots, int max_workers)
{
    return slots > 0 ? DIVIDE_UP(slots, DIVIDE_UP(slots, max_workers)) : 0;
}

/* Raises the layout's windows to what each task needs. Unless `backend` is NULL, it returns the
 * bytes of their programs there. */
static size_t measure_tasks(struct layout *layout, const struct resolved_run *resolved,
                            const struct sharding *sharding, struct backend *backend)
{
    size_t bytes = 0;

    for (int i = 0; i < resolved->task_count && bytes < LAYOUT_UNKNOWN; i++) {
        const struct plan *plan = resolved_task(resolved, i)->plan;
        struct residency residency = {0};
        struct error ignored;

        if (sharding->mode != SHARD_NONE &&
            residency_plan(&residency, plan, resolved->model, sharding, &ignored) < 0)
            bytes = LAYOUT_UNKNOWN;
        else if (backend)
            bytes += backend->type->program_bytes(
                backend, &(struct program_options){residency.ops ? residency.ops : plan->ops,
                                                   plan->op_count, layout->workers, NULL});
        layout->gathered_floats = MAX_OF(layout->gathered_floats, residency.weights.floats);
        layout->window_floats = MAX_OF(layout->window_floats, residency.results.floats);
        layout->round_floats = MAX_OF(layout->round_floats, residency.round_floats);
        residency_release(&residency);
    }
    return bytes;
}

static size_t largest_slice(const struct sharding *sharding)
{
    size_t largest = LOSS_FLOATS;

    for (size_t i = 0; i < sharding->bucket_count * (size_t)sharding->parts; i++)
        largest = MAX_OF(largest, sharding->cuts[i + 1] - sharding->cuts[i]);
    return largest;
}

static void plan_sharded(struct layout *layout, const struct resolved_run *resolved,
                         int max_workers)
{
    const struct cluster *cluster = layout->exchange.cluster;
    const struct model *model = resolved->model;
    const bool trains = !resolved->plan_options.forward_only;
    struct sharding sharding;
    struct error ignored;

    layout->round_workers = workers_for(DIVIDE_UP(resolved->slots, cluster->size), max_workers);
    layout->workers = MIN_OF(layout->round_workers, span_size(layout->slots));
    layout->exchange.round_slots = layout->round_workers * cluster->size;

    if (sharding_plan(&sharding, layout->shard, model, cluster, &ignored) < 0 ||
        measure_tasks(layout, resolved, &sharding, NULL) == LAYOUT_UNKNOWN) {
        layout->bytes = LAYOUT_UNKNOWN;
    } else {
        const struct update update = sharded_update_outline(&resolved->update, model, &sharding);

        layout->exchange.largest_bucket =
            trains ? largest_slice(&sharding) * (size_t)sharding.parts : 0;
        layout->result_floats =
            (trains ? sharding_local(&sharding, model->running_end) : 0) + LOSS_FLOATS;
        layout->state_floats = sharding_local(&sharding, model->state_count);
        layout->kept_floats = update.kept_floats;
        count_bytes(layout, resolved, update.bytes);
    }
    sharding_release(&sharding);
}

struct layout layout_plan(const struct resolved_run *resolved, const struct cluster *cluster,
                          enum shard_mode shard, int max_workers, size_t bucket_bytes)
{
    const size_t granule = exchange_granule(cluster);
    const size_t summed = resolved->plan_options.forward_only ? 0 : resolved->model->running_end;
    const size_t result_floats = ROUND_UP(summed + 2, granule);
    const size_t bucket_floats = ROUND_UP(MAX_OF(bucket_bytes / sizeof(float), 1), granule);
    struct layout layout = {
        .shard = shard,
        .exchange = {.cluster = cluster,
                     .slots = resolved->slots,
                     .exact = shard != SHARD_NONE || config_flag(resolved->config, "train.exact"),
                     .largest_bucket = MIN_OF(bucket_floats, result_floats)},
        .slots = route_slots(cluster, resolved->slots, cluster->position),
        .state_floats = resolved->model->state_count,
        .kept_floats = resolved->update.kept_floats,
        .result_floats = result_floats,
    };

    layout.workers = workers_for(span_size(layout.slots), max_workers);
    layout.tree_slots = exchange_tree(&layout.exchange, &layout.tree_range);
    layout.batch = layout_batch(&layout, resolved_task(resolved, 0));
    if (shard == SHARD_NONE)
        count_bytes(&layout, resolved, resolved->update.bytes);
    else
        plan_sharded(&layout, resolved, max_workers);
    return layout;
}

size_t layout_program_bytes(const struct layout *layout, const struct resolved_run *resolved,
                            struct backend *backend)
{
    struct layout copy = *layout;
    struct sharding sharding;
    struct error ignored;
    const size_t bytes = sharding_plan(&sharding, layout->shard, resolved->model,
                                       layout->exchange.cluster, &ignored) == 0
                             ? measure_tasks(&copy, resolved, &sharding, backend)
                             : LAYOUT_UNKNOWN;

    sharding_release(&sharding);
    return bytes;
}

static size_t needed_bytes(struct layout *layout, const struct resolved_run *resolved,
                           struct backend *backend, enum shard_mode shard, int max_workers)
{
    *layout =
        layout_plan(resolved, backend->options.cluster, shard, max_workers, backend->bucket_bytes);
    return layout->bytes + layout_program_bytes(layout, resolved, backend);
}

/* For one worker; SIZE_MAX if the model cannot have slots of that size. */
static size_t bytes_with(const struct resolved_run *resolved, struct backend *backend,
                         enum shard_mode shard, int micro_batch)
{
    struct resolved_run smaller = *resolved;
    struct layout layout;
    struct error ignored;
    bool planned = true;

    smaller.slots = resolved->plan_options.batch / micro_batch;
    smaller.tasks = memory_allocate((size_t)resolved->task_count, sizeof *smaller.tasks, &ignored);
    if (!smaller.tasks)
        return SIZE_MAX;

    for (int i = 0; i < resolved->task_count; i++) {
        struct resolved_run *task = &smaller.tasks[i];

        *task = *resolved_task(resolved, i);
        task->plan_options.micro_batch = micro_batch;
        task->plan = plan_create(task->model, &task->plan_options, &ignored);
        planned &= task->plan != NULL;
    }

    const size_t bytes = planned ? needed_bytes(&layout, &smaller, backend, shard, 1) : SIZE_MAX;
    for (int i = 0; i < resolved->task_count; i++)
        plan_destroy(smaller.tasks[i].plan);
    free(smaller.tasks);
    return bytes;
}

static void suggest_micro_batch(const struct resolved_run *resolved, struct backend *backend,
                                enum shard_mode shard, struct error *error)
{
    if (resolved->model->fixed_samples) {
        error_append(error, "the model's file fixes that size, so export it with a smaller batch");
        return;
    }

    for (int micro_batch = resolved->plan_options.micro_batch - 1; micro_batch > 0; micro_batch--) {
        if (resolved->plan_options.batch % micro_batch != 0)
            continue;

        const size_t needed = bytes_with(resolved, backend, shard, micro_batch);
        if (needed <= backend->free_bytes) {
            error_append(error, "train.micro_batch=%d would fit, in %s", micro_batch,
                         text_bytes((double)needed).text);
            return;
        }
    }
    error_append(error, "no train.micro_batch would fit: use a smaller model or batch, or more "
                        "ranks, which train.shard spreads the model over");
}

struct span layout_modes(const struct resolved_run *resolved, const struct cluster *cluster)
{
    int mode = config_choice(resolved->config, "train.shard");

    /* One rank gains nothing by sharding. */
    if (config_is_auto(resolved->config, "train.shard"))
        return (struct span){SHARD_NONE, cluster->size > 1 ? SHARD_MODES : SHARD_NONE + 1};
    if (resolved->plan_options.forward_only && (mode == SHARD_OPTIMIZER || cluster->size == 1))
        mode = SHARD_NONE;
    return (struct span){mode, mode + 1};
}

bool layout_fits(struct layout *layout, const struct resolved_run *resolved,
                 struct backend *backend, enum shard_mode shard)
{
    size_t needed = needed_bytes(layout, resolved, backend, shard, backend->max_workers);

    while (needed > backend->free_bytes && layout->workers > 1)
        needed = needed_bytes(layout, resolved, backend, shard, layout->workers - 1);
    return needed <= backend->free_bytes;
}

int layout_fit(struct layout *layout, const struct resolved_run *resolved, struct backend *backend,
               struct error *error)
{
    const struct cluster *cluster = backend->options.cluster;
    const struct span modes = layout_modes(resolved, cluster);
    const enum shard_mode last = (enum shard_mode)(modes.end - 1);

    for (int mode = modes.first; mode < modes.end; mode++) {
        if (layout_fits(layout, resolved, backend, (enum shard_mode)mode))
            return 0;
    }

    const size_t needed = needed_bytes(layout, resolved, backend, last, 1);
    error_describe(error, STINT_BAD_INPUT,
                   "training needs %s (%zu bytes) with train.micro_batch=%d, but %s has %s for "
                   "this rank; ",
                   text_bytes((double)needed).text, needed, resolved->plan_options.micro_batch,
                   backend->processor, text_bytes((double)backend->free_bytes).text);
    if (last != SHARD_ALL && cluster->size > 1 && layout_fits(layout, resolved, backend, SHARD_ALL))
        error_append(error, "train.shard=auto would fit");
    else
        suggest_micro_batch(resolved, backend, last, error);
    return -1;
}

struct layout layout_agree(const struct layout *layout, const struct resolved_run *resolved,
                           const struct backend *backend)
{
    const struct cluster *cluster = backend->options.cluster;

    /* A rank that has a worker for each of its slots holds no other back. */
    const bool suffices = layout->workers == span_size(layout->slots);
    double most[] = {layout->shard, layout->keeps_whole,
                     -(suffices ? backend->max_workers : layout->workers)};

    cluster_most(cluster, most, COUNT_OF(most));

    const enum shard_mode shard = (enum shard_mode)(int)most[0];
    struct layout agreed = shard == SHARD_NONE ? *layout
                                               : layout_plan(resolved, cluster, shard,
                                                             (int)-most[2], backend->bucket_bytes);
    agreed.keeps_whole = shard == SHARD_OPTIMIZER && most[1] > 0;
    return agreed;
}
