#include "train/evaluate.h"

#include "train/feed.h"
#include "train/vote.h"

#include <stdlib.h>
#include <string.h>

struct evaluation {
    struct engine *engine;
    struct feed feed;
    struct scorer *scorer; /* on rank 0 */
    int real_samples;      /* in this rank's part of the batch */

    /* On the host, slot after slot: of the whole batch on rank 0, and of its own part elsewhere. */
    float *outputs;
    float *targets;
    size_t slot_outputs; /* floats */
    size_t slot_targets;
    struct transfer *transfers;
};

static int open_evaluation(struct evaluation *evaluation, enum split split, int64_t batches,
                           struct error *error)
{
    const struct engine *engine = evaluation->engine;
    const struct recipe *recipe = engine->recipe;
    const struct cluster *cluster = engine->backend->options.cluster;
    const size_t slots =
        (size_t)(cluster->rank == 0 ? recipe->slots : span_size(engine->layout.slots));

    evaluation->slot_outputs = recipe->plan->output_bytes / sizeof(float);
    evaluation->slot_targets = (size_t)recipe->plan_options.micro_batch *
                               form_target_bytes(&recipe->model->form) / sizeof(float);
    evaluation->outputs = memory_allocate(slots * evaluation->slot_outputs, sizeof(float), error);
    evaluation->targets = memory_allocate(slots * evaluation->slot_targets, sizeof(float), error);
    evaluation->transfers =
        memory_allocate(2 * (size_t)cluster->size, sizeof(struct transfer), error);
    if (!evaluation->outputs || !evaluation->targets || !evaluation->transfers)
        return -1;

    if (cluster->rank == 0) {
        evaluation->scorer =
            scorer_create(recipe->config, &recipe->model->form, data_statistics(recipe->data),
                          data_samples(recipe->data, split), error);
        if (!evaluation->scorer)
            return -1;
    }

    if (engine->program)
        engine->backend->type->refresh(engine->program, engine->validated);
    return feed_open(&evaluation->feed, engine, split, 0, batches, error);
}

static void run_slots(void *context, int worker)
{
    const struct evaluation *evaluation = context;
    const struct engine *engine = evaluation->engine;
    const struct span range = engine->workers[worker].range;
    const int filled =
        DIVIDE_UP(evaluation->real_samples, engine->recipe->plan_options.micro_batch);
    struct backend *backend = engine->backend;

    for (int slot = range.first; slot < MIN_OF(range.end, engine->layout.tree_range.first + filled);
         slot++) {
        struct bindings bindings = engine_bind(engine, worker, slot, 0);

        bindings.spaces[SPACE_STATE] = engine->validated;
        backend->type->run(engine->program, LANE_WORKERS + worker, 0,
                           engine->recipe->plan->forward_count, &bindings);
    }
    backend->type->set_mark(backend, LANE_WORKERS + worker, engine_mark(engine, worker, 0));
}

static int run_batch(struct evaluation *evaluation, struct error *error)
{
    const struct engine *engine = evaluation->engine;
    const struct layout *layout = &engine->layout;
    const size_t slots = (size_t)span_size(layout->slots);
    struct backend *backend = engine->backend;
    struct batch batch;

    if (slots == 0)
        return 0;
    if (loader_take(evaluation->feed.loader, &batch, error) < 0)
        return -1;

    evaluation->real_samples = batch.samples;
    backend->type->copy_in(backend, LANE_MAIN, engine->batches[0], batch.buffer,
                           layout->batch.bytes);
    backend->type->each_worker(backend, layout->workers, run_slots, evaluation);
    for (int worker = 0; worker < layout->workers; worker++)
        backend->type->await(backend, LANE_MAIN, engine_mark(engine, worker, 0));

    memcpy(evaluation->targets, batch.buffer + layout->batch.target_offset,
           slots * evaluation->slot_targets * sizeof(float));
    const int result = backend_download(backend, evaluation->outputs, engine->outputs,
                                        slots * evaluation->slot_outputs * sizeof(float), error);
    loader_give_back(evaluation->feed.loader);
    return result;
}

static void send_to_leader(struct evaluation *evaluation)
{
    const struct cluster *cluster = evaluation->engine->backend->options.cluster;
    const struct span all = {0, evaluation->engine->recipe->slots};
    const bool leader = cluster->rank == 0;
    size_t count = 0;

    for (int rank = 1; rank < MIN_OF(cluster->size, all.end); rank++) {
        const struct span share = span_share(all, cluster->size, rank);
        const size_t first = leader ? (size_t)share.first : 0;
        const size_t slots = (size_t)span_size(share);
        const int peer = leader ? rank : 0;

        if (!leader && rank != cluster->rank)
            continue;
        evaluation->transfers[count++] =
            (struct transfer){peer, leader, evaluation->outputs + first * evaluation->slot_outputs,
                              slots * evaluation->slot_outputs};
        evaluation->transfers[count++] =
            (struct transfer){peer, leader, evaluation->targets + first * evaluation->slot_targets,
                              slots * evaluation->slot_targets};
    }
    cluster_transfer(cluster, evaluation->transfers, count);
}

static void score_batch(const struct evaluation *evaluation, size_t samples)
{
    const struct sample_form *form = &evaluation->engine->recipe->model->form;
    const size_t micro_batch = (size_t)evaluation->engine->recipe->plan_options.micro_batch;
    const size_t outputs = (size_t)form->outputs;

    for (size_t sample = 0; sample < samples; sample++) {
        const float *slot = evaluation->outputs + sample / micro_batch * evaluation->slot_outputs;
        const size_t place = sample % micro_batch;

        scorer_add(evaluation->scorer, slot + place * outputs,
                   (const char *)evaluation->targets + sample * form_target_bytes(form),
                   slot[micro_batch * outputs + place]);
    }
}

int evaluate(struct engine *engine, enum split split, struct scores *scores, struct error *error)
{
    const struct recipe *recipe = engine->recipe;
    const struct cluster *cluster = engine->backend->options.cluster;
    const int64_t samples = data_samples(recipe->data, split);
    const int64_t batch = recipe->plan_options.batch;
    struct evaluation evaluation = {.engine = engine};
    struct vote vote = {0};
    int result = open_evaluation(&evaluation, split, DIVIDE_UP(samples, batch), error);

    for (int64_t done = 0; done < samples; done += batch) {
        if (result == 0)
            result = run_batch(&evaluation, error);
        result = vote_cast(cluster, &vote, result, error);
        if (result < 0 || vote.signals)
            break;

        send_to_leader(&evaluation);
        if (cluster->rank == 0)
            score_batch(&evaluation, (size_t)MIN_OF(batch, samples - done));
    }

    const bool finished = result == 0 && !vote.signals;
    if (finished && evaluation.scorer)
        *scores = scorer_finish(evaluation.scorer);

    scorer_destroy(evaluation.scorer);
    feed_close(&evaluation.feed);
    free(evaluation.transfers);
    free(evaluation.targets);
    free(evaluation.outputs);
    if (!finished)
        return result;

    cluster_broadcast(cluster, 0, scores, sizeof *scores);
    if (cluster->rank != 0)
        scores->confusion = NULL;
    return 1;
}
