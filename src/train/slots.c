#include "train/slots.h"

#include "base/log.h"
#include "base/text.h"

#include <stdio.h>

enum {
    MIN_SIZE = 16,
    MIN_TOKENS = 128,
    ENOUGH_TOKENS = 1024, /* a slot with more would take more memory, and be no faster on a CPU */
    MIN_WITH_BATCH_NORM = 32, /* the statistics of fewer samples are too noisy to train well */
    MAX_CPU_SLOTS = 32,

    /* A sample that is a volume, or has a dense target, counts as one for every so many places. */
    PLACES_OF_A_SAMPLE = 1024,
    MIN_LARGE_WITH_BATCH_NORM = 4
};

/* Of a slot's activations. A slot of this size keeps a GPU busy, and fits one of 16 GB. */
#define GPU_SLOT_BYTES 8e9

int slots_size_from(int batch, int least)
{
    int size = MIN_OF(least, batch);

    while (batch % size != 0)
        size++;
    return size;
}

static bool has_batch_norm(const struct model *model)
{
    for (int i = 0; i < model->layer_count; i++) {
        if (model->layers[i].kind == LAYER_BATCH_NORM)
            return true;
    }
    return false;
}

static int least_size(const struct model *model)
{
    const struct sample_shape *form = &model->form;
    const int64_t worth =
        sample_is_dense(form) || sample_spatial_rank(form) == 3
            ? DIVIDE_UP(field_places(&form->fields[FIELD_INPUT]), PLACES_OF_A_SAMPLE)
            : 1;

    if (sample_has_tokens(form))
        return DIVIDE_UP(MIN_TOKENS, sample_context(form));
    return has_batch_norm(model)
               ? (int)MAX_OF(MIN_WITH_BATCH_NORM / worth, MIN_LARGE_WITH_BATCH_NORM)
               : (int)MAX_OF(MIN_SIZE / worth, 1);
}

/* The whole batch, as PyTorch would have it on one GPU, unless that takes too much memory. */
static int gpu_size(const struct model *model, struct plan_options options, struct error *error)
{
    const int least = options.micro_batch = slots_size_from(options.batch, least_size(model));
    int size = options.batch;

    /* The size must not follow from train.recompute, which may change on resume. */
    options.block_limit = 0;
    struct plan *plan = plan_create(model, &options, error);
    if (!plan)
        return -1;

    const double sample_bytes = (double)plan->scratch_bytes / least;
    while (size > least && (options.batch % size != 0 || size * sample_bytes > GPU_SLOT_BYTES))
        size--;
    plan_destroy(plan);
    return size;
}

int slots_default_size(const struct model *model, const struct plan_options *options, bool on_gpu,
                       struct error *error)
{
    if (model->fixed_samples)
        return model->fixed_samples;
    if (on_gpu)
        return gpu_size(model, *options, error);

    int share = options->batch / MAX_CPU_SLOTS;
    if (sample_has_tokens(&model->form))
        share = MIN_OF(share, ENOUGH_TOKENS / sample_context(&model->form));
    return slots_size_from(options->batch, MAX_OF(least_size(model), share));
}

double slots_idle_share(int slots, int workers)
{
    const int places = ROUND_UP(slots, workers);

    return 1 - (double)slots / places;
}

int slots_size_to_fill(int batch, int size, int workers)
{
    while (--size > 0) {
        if (batch % size == 0 && batch / size >= workers &&
            slots_idle_share(batch / size, workers) < SLOTS_LITTLE_IDLE)
            break;
    }
    return size;
}

void slots_warn_of_idle_ranks(const struct model *model, const struct plan_options *sizes,
                              int ranks, bool on_gpus)
{
    const int slots = sizes->batch / sizes->micro_batch;
    char advice[80];

    if (ranks <= slots)
        return;

    const int size = slots_size_to_fill(sizes->batch, sizes->micro_batch, ranks);
    if (model->fixed_samples)
        snprintf(advice, sizeof advice, "train.batch=%lld", (long long)ranks * sizes->micro_batch);
    else if (size > 0)
        snprintf(advice, sizeof advice, "train.micro_batch=%d", size);
    else
        snprintf(advice, sizeof advice, "train.batch=%d and train.micro_batch=%d",
                 ROUND_UP(sizes->batch, ranks), DIVIDE_UP(sizes->batch, ranks));

    log_warning("%d of the %d %s will idle, as a batch has only %d slot%s of %d; a new run with %s "
                "would use them all",
                ranks - slots, ranks, on_gpus ? "GPUs" : "ranks", slots, text_plural(slots),
                sizes->micro_batch, advice);
}
