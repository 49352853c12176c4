#include "train/evaluation/forward.h"

#include "cluster/signals.h"
#include "train/exchange/route.h"
#include "train/sharded_step.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t micro_batch_of(const struct forward *forward)
{
    return (size_t)forward->engine->resolved->plan_options.micro_batch;
}

static int open_for(struct forward *forward, struct engine *engine, size_t slots,
                    size_t note_floats, struct error *error)
{
    const struct resolved_run *resolved = engine->resolved;
    const struct cluster *cluster = engine->backend->options.cluster;

    *forward = (struct forward){.engine = engine,
                                .slot_outputs = resolved->plan->output_bytes / sizeof(float),
                                .note_floats = note_floats};
    forward->outputs = memory_allocate(slots * forward->slot_outputs, sizeof(float), error);
    forward->notes =
        memory_allocate(slots * micro_batch_of(forward) * note_floats, sizeof(float), error);
    forward->transfers = memory_allocate(2 * (size_t)cluster->size, sizeof(struct transfer), error);
    if (!forward->outputs || !forward->notes || !forward->transfers)
        return -1;

    if (engine->program)
        engine->backend->type->refresh(engine->program, engine->validated);
    return 0;
}

int forward_open(struct forward *forward, struct engine *engine, size_t note_floats,
                 struct error *error)
{
    const bool is_leader = engine->backend->options.cluster->rank == 0;

    return open_for(forward, engine,
                    (size_t)(is_leader ? engine->resolved->slots : span_size(engine->layout.slots)),
                    note_floats, error);
}

int forward_open_own(struct forward *forward, struct engine *engine, struct error *error)
{
    return open_for(forward, engine, (size_t)span_size(engine->layout.slots), 0, error);
}

void forward_close(struct forward *forward)
{
    free(forward->transfers);
    free(forward->notes);
    free(forward->outputs);
    *forward = (struct forward){0};
}

int forward_places(const struct forward *forward)
{
    return span_size(forward->engine->layout.slots) * (int)micro_batch_of(forward);
}

char *forward_allocate_batch(const struct engine *engine, struct error *error)
{
    const size_t bytes = MAX_OF(engine->layout.batch.bytes, 1);
    char *buffer = engine->backend->type->allocate_host(engine->backend, bytes, error);

    return buffer ? memset(buffer, 0, bytes) : NULL;
}

static void run_slots(void *context, int worker)
{
    const struct forward *forward = context;
    const struct engine *engine = forward->engine;
    const struct span range = engine->workers[worker].range;
    const int filled = DIVIDE_UP(forward->samples, engine->resolved->plan_options.micro_batch);
    struct backend *backend = engine->backend;

    for (int slot = range.first; slot < MIN_OF(range.end, engine->layout.tree_range.first + filled);
         slot++) {
        struct bindings bindings = engine_bind(engine, worker, slot, 0);

        bindings.spaces[SPACE_STATE] = engine->validated;
        backend->type->run(engine->program, STREAM_WORKERS + worker,
                           engine->resolved->plan->evaluation.first,
                           engine->resolved->plan->evaluation.end, &bindings);
    }
    backend->type->record_event(backend, STREAM_WORKERS + worker, engine_event(engine, worker, 0));
}

/* Collective. Every rank takes as many rounds as the one with the most slots, and returns them. */
static int run_sharded(const struct engine *engine, int slots)
{
    double rounds = (int)DIVIDE_UP(slots, engine->layout.round_workers);

    cluster_most(engine->backend->options.cluster, &rounds, 1);
    sharded_step_evaluate(engine, slots, (int)rounds);
    return (int)rounds;
}

void forward_serve(const struct engine *engine)
{
    if (engine->layout.shard == SHARD_NONE)
        return;

    while (run_sharded(engine, 0) > 0)
        continue;
    sharded_step_renew(engine);
}

int forward_run(struct forward *forward, const char *buffer, int samples, struct error *error)
{
    const struct engine *engine = forward->engine;
    const struct layout *layout = &engine->layout;
    const size_t slots = (size_t)span_size(layout->slots);
    struct backend *backend = engine->backend;

    if (slots == 0)
        return 0;

    forward->samples = samples;
    backend->type->copy_in(backend, STREAM_MAIN, engine->batches[0], buffer, layout->batch.bytes);
    if (layout->shard == SHARD_NONE) {
        backend->type->each_worker(backend, layout->workers, run_slots, forward);
        for (int worker = 0; worker < layout->workers; worker++)
            backend->type->await(backend, STREAM_MAIN, engine_event(engine, worker, 0));
    } else if (samples > 0) {
        run_sharded(engine, DIVIDE_UP(samples, (int)micro_batch_of(forward)));
    }
    return backend_download(backend, forward->outputs, engine->outputs,
                            slots * forward->slot_outputs * sizeof(float), error);
}

static float *losses_of(const struct forward *forward, size_t slot)
{
    const size_t outputs = forward->engine->resolved->plan->sample_outputs;

    return forward->outputs + slot * forward->slot_outputs + micro_batch_of(forward) * outputs;
}

/* Runs a copy of the batch, whose last slot repeats its first sample after the first `kept`. */
static int run_filled(struct forward *forward, const struct batch *batch, char *copy, size_t kept,
                      struct error *error)
{
    const struct batch_layout *layout = &forward->engine->layout.batch;
    const struct sample_shape *form = &forward->engine->resolved->model->form;
    const size_t sizes[] = {
        [FIELD_INPUT] = sample_input_bytes(form), [FIELD_TARGET] = sample_target_bytes(form)};
    const size_t size = micro_batch_of(forward);
    const size_t first = (size_t)batch->samples / size * size;

    memcpy(copy, batch->buffer, layout->bytes);
    for (size_t field = 0; field < COUNT_OF(sizes); field++) {
        char *slot = copy + layout->offsets[field] + first * sizes[field];

        for (size_t place = kept; place < size; place++)
            memcpy(slot + place * sizes[field], slot, sizes[field]);
    }
    return forward_run(forward, copy, batch->samples, error);
}

/* A model's own loss is the mean of a whole slot. So a slot that is not full is padded with copies
 * of one sample, whose share is then taken off: a slot of nothing else gives that sample's loss. */
static int run_padded(struct forward *forward, const struct batch *batch, struct error *error)
{
    struct backend *backend = forward->engine->backend;
    const size_t size = micro_batch_of(forward);
    const size_t real = (size_t)batch->samples % size;
    float *losses = losses_of(forward, (size_t)batch->samples / size);
    char *copy = forward_allocate_batch(forward->engine, error);
    int result = copy ? run_filled(forward, batch, copy, 1, error) : -1;
    const double padding = (double)(size - real) * losses[0];

    if (result == 0 && real > 1 && (result = run_filled(forward, batch, copy, real, error)) == 0 &&
        isfinite(padding)) {
        const float mean = (float)(((double)size * losses[0] - padding) / (double)real);

        for (size_t place = 0; place < real; place++)
            losses[place] = mean;
    }
    backend->type->release_host(backend, copy);
    return result;
}

int forward_batch(struct forward *forward, const struct batch *batch, bool is_scored,
                  struct error *error)
{
    const bool pads = is_scored && forward->engine->resolved->model->has_own_loss &&
                      (size_t)batch->samples % micro_batch_of(forward) != 0;

    return pads ? run_padded(forward, batch, error)
                : forward_run(forward, batch->buffer, batch->samples, error);
}

int forward_feed(struct forward *forward, struct feed *feed, void *targets, struct error *error)
{
    const struct engine *engine = forward->engine;
    const size_t places = (size_t)forward_places(forward);
    struct batch batch;

    if (places == 0)
        return 0;
    if (loader_take(feed->loader, &batch, error) < 0)
        return -1;

    if (targets)
        memcpy(targets, batch.buffer + engine->layout.batch.offsets[FIELD_TARGET],
               places * sample_target_bytes(&engine->resolved->model->form));

    const int result = forward_batch(forward, &batch, targets != NULL, error);
    loader_give_back(feed->loader);
    return result;
}

void forward_gather(struct forward *forward)
{
    const struct cluster *cluster = forward->engine->backend->options.cluster;
    const int all = forward->engine->resolved->slots;
    const size_t slot_notes = micro_batch_of(forward) * forward->note_floats;
    const bool leader = cluster->rank == 0;
    size_t count = 0;

    for (int position = 1; position < MIN_OF(cluster->size, all); position++) {
        const int rank = cluster_rank_at(cluster, position);
        const struct span share = route_slots(cluster, all, position);
        const size_t first = leader ? (size_t)share.first : 0;
        const size_t slots = (size_t)span_size(share);
        const int peer = leader ? rank : 0;

        if (!leader && rank != cluster->rank)
            continue;
        forward->transfers[count++] =
            (struct transfer){peer, leader, forward->outputs + first * forward->slot_outputs,
                              slots * forward->slot_outputs};
        forward->transfers[count++] = (struct transfer){
            peer, leader, forward->notes + first * slot_notes, slots * slot_notes};
    }
    cluster_transfer(cluster, forward->transfers, count);
}

static const float *slot_of(const struct forward *forward, int place)
{
    return forward->outputs + (size_t)place / micro_batch_of(forward) * forward->slot_outputs;
}

const float *forward_outputs(const struct forward *forward, int place)
{
    const size_t outputs = forward->engine->resolved->plan->sample_outputs;

    return slot_of(forward, place) + (size_t)place % micro_batch_of(forward) * outputs;
}

const float *forward_features(const struct forward *forward, int place)
{
    const struct plan *plan = forward->engine->resolved->plan;

    if (plan->features.rank == 0)
        return NULL;
    return slot_of(forward, place) + plan->feature_offset +
           (size_t)place % micro_batch_of(forward) * (size_t)shape_count(&plan->features);
}

float forward_loss(const struct forward *forward, int place)
{
    const size_t micro_batch = micro_batch_of(forward);

    return losses_of(forward, (size_t)place / micro_batch)[(size_t)place % micro_batch];
}

float forward_weight(const struct forward *forward, int place)
{
    const size_t micro_batch = micro_batch_of(forward);
    const float *weights = losses_of(forward, (size_t)place / micro_batch) + micro_batch;

    return forward->engine->resolved->plan->weighs_samples ? weights[(size_t)place % micro_batch]
                                                           : 1;
}

int forward_interrupted(unsigned signals, struct error *error)
{
    return error_set(error, signals & SIGNAL_INT ? STINT_INTERRUPTED : STINT_FAILED,
                     "stopped by %s before the end, so there is no result", signals_name(signals));
}
