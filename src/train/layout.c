#include "train/layout.h"

#include "base/text.h"

int layout_worker_vectors(const struct layout *layout, int worker)
{
    const struct span range = span_share(layout->tree_range, layout->workers, worker);
    struct span stack[TREE_MOST_SPANS];
    int most = 0;

    for (int slot = range.first, depth = 0; slot < range.end; slot++) {
        stack[depth++] = (struct span){slot, slot + 1};
        most = MAX_OF(most, depth);
        depth = tree_fold(layout->tree_slots, stack, depth);
    }
    return most;
}

static size_t device_bytes(const struct layout *layout, const struct recipe *recipe)
{
    size_t vectors = layout->workers == 0;

    for (int worker = 0; worker < layout->workers; worker++)
        vectors += (size_t)layout_worker_vectors(layout, worker);

    const size_t floats = recipe->model->state_count + vectors * layout->result_floats;
    return floats * sizeof(float) + recipe->update.bytes +
           (size_t)layout->workers * recipe->plan->scratch_bytes +
           (size_t)span_size(layout->slots) * recipe->plan->output_bytes + 2 * layout->batch.bytes +
           exchange_inbox_bytes(&layout->exchange);
}

struct layout layout_plan(const struct recipe *recipe, const struct cluster *cluster,
                          int most_workers, size_t bucket_bytes)
{
    const size_t granule = exchange_granule(cluster->size);
    const size_t summed = recipe->plan_options.forward_only ? 0 : recipe->model->running_end;
    const size_t result_floats = ROUND_UP(summed + 2, granule);
    const size_t bucket_floats = ROUND_UP(MAX_OF(bucket_bytes / sizeof(float), 1), granule);
    struct layout layout = {
        .exchange = {.slots = recipe->slots,
                     .ranks = cluster->size,
                     .rank = cluster->rank,
                     .exact = config_flag(recipe->config, "train.exact"),
                     .largest_bucket = MIN_OF(bucket_floats, result_floats)},
        .slots = span_share((struct span){0, recipe->slots}, cluster->size, cluster->rank),
        .result_floats = result_floats,
    };
    const int own = span_size(layout.slots);

    /* As few workers as finish in the same number of turns. */
    if (own > 0)
        layout.workers = DIVIDE_UP(own, DIVIDE_UP(own, most_workers));
    layout.tree_slots = exchange_tree(&layout.exchange, &layout.tree_range);
    layout.batch = batch_layout(&recipe->model->form, own * recipe->plan_options.micro_batch);
    layout.bytes = device_bytes(&layout, recipe);
    return layout;
}

static size_t needed_bytes(struct layout *layout, const struct recipe *recipe,
                           struct backend *backend, int most_workers)
{
    *layout = layout_plan(recipe, backend->options.cluster, most_workers, backend->bucket_bytes);

    const struct program_options options = {recipe->plan->ops, recipe->plan->op_count,
                                            layout->workers, NULL};
    return layout->bytes + backend->type->program_bytes(backend, &options);
}

static void suggest_micro_batch(const struct recipe *recipe, struct backend *backend,
                                struct error *error)
{
    const int batch = recipe->plan_options.batch;

    for (int micro_batch = recipe->plan_options.micro_batch - 1; micro_batch > 0; micro_batch--) {
        struct recipe smaller = *recipe;
        struct layout layout;
        struct error ignored;

        smaller.plan_options.micro_batch = micro_batch;
        smaller.slots = batch / micro_batch;
        smaller.plan = batch % micro_batch == 0
                           ? plan_create(recipe->model, &smaller.plan_options, &ignored)
                           : NULL;
        if (!smaller.plan)
            continue;

        const size_t needed = needed_bytes(&layout, &smaller, backend, 1);
        plan_destroy(smaller.plan);
        if (needed <= backend->free_bytes) {
            error_append(error, "train.micro_batch=%d would fit, in %s", micro_batch,
                         text_bytes((double)needed).text);
            return;
        }
    }
    error_append(error, "no train.micro_batch would fit: use a smaller model or batch");
}

int layout_fit(struct layout *layout, const struct recipe *recipe, struct backend *backend,
               struct error *error)
{
    size_t needed = needed_bytes(layout, recipe, backend, backend->most_workers);

    while (needed > backend->free_bytes && layout->workers > 1)
        needed = needed_bytes(layout, recipe, backend, layout->workers - 1);
    if (needed <= backend->free_bytes)
        return 0;

    error_describe(error, STINT_BAD_INPUT,
                   "training needs %s (%zu bytes) with train.micro_batch=%d, but %s has %s for "
                   "this rank; ",
                   text_bytes((double)needed).text, needed, recipe->plan_options.micro_batch,
                   backend->processor, text_bytes((double)backend->free_bytes).text);
    suggest_micro_batch(recipe, backend, error);
    return -1;
}
