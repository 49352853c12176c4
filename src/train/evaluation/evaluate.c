#include "train/evaluation/evaluate.h"

#include "cluster/consensus.h"
#include "train/evaluation/evaluate_dense.h"
#include "train/evaluation/forward.h"

#include <stdio.h>
#include <stdlib.h>

struct evaluation {
    struct feed feed;
    struct forward forward; /* a sample's notes are its target */
    struct scorer *scorer;
    const struct cluster *cluster;
};

static int open_evaluation(struct evaluation *evaluation, struct engine *engine, int set,
                           struct error *error)
{
    const struct resolved_run *resolved = engine->resolved;
    const size_t target_floats =
        sample_target_bytes(data_sample_shape(resolved->data)) / sizeof(float);
    const int64_t samples = data_samples(resolved->data, set);

    evaluation->scorer = scorer_create(resolved->config, resolved->model, resolved->data, set,
                                       evaluation->cluster->rank == 0, error);
    if (!evaluation->scorer || forward_open(&evaluation->forward, engine, target_floats, error) < 0)
        return -1;
    return feed_open(&evaluation->feed, engine, set, 0,
                     DIVIDE_UP(samples, resolved->plan_options.batch), error);
}

/* The first `count` samples that this rank holds, which begin at that index in the set. */
static void add_samples(const struct evaluation *evaluation, enum merge merge, int64_t first,
                        int count)
{
    const struct forward *forward = &evaluation->forward;

    for (int place = 0; place < count; place++)
        scorer_add(
            evaluation->scorer, merge,
            (struct scored_sample){.index = (size_t)(first + place),
                                   .outputs = forward_outputs(forward, place),
                                   .target = forward->notes + (size_t)place * forward->note_floats,
                                   .loss = forward_loss(forward, place),
                                   .weight = forward_weight(forward, place)});
}

/* Takes the sums that are made in order from the rank at that position, or hands them to it. */
static void pass_sums(const struct evaluation *evaluation, int position, bool receive)
{
    const struct scorer_state sums = scorer_state(evaluation->scorer, MERGE_IN_ORDER);
    const struct transfer transfer = {cluster_rank_at(evaluation->cluster, position), receive,
                                      (float *)sums.values,
                                      sums.count * (sizeof(double) / sizeof(float))};

    if (position != evaluation->cluster->position)
        cluster_transfer(evaluation->cluster, &transfer, 1);
}

/* Collective. The batch has `samples`, from that index on. Its ranks' positions are in the order of
 * their samples, so the sums go once around those that have slots, and back to rank 0. */
static void score_batch(struct evaluation *evaluation, const struct engine *engine, int64_t first,
                        int samples)
{
    const int position = evaluation->cluster->position;
    const int working = MIN_OF(evaluation->cluster->size, engine->resolved->slots);
    const int skipped = engine->layout.slots.first * engine->resolved->plan_options.micro_batch;
    const int own = MIN_OF(samples - skipped, forward_places(&evaluation->forward));

    if (position < working) {
        add_samples(evaluation, MERGE_SUM, first + skipped, own);
        if (position > 0)
            pass_sums(evaluation, position - 1, true);
        add_samples(evaluation, MERGE_IN_ORDER, first + skipped, own);
        pass_sums(evaluation, (position + 1) % working, false);
        if (position == 0)
            pass_sums(evaluation, working - 1, true);
    }
    if (scorer_gathers(evaluation->scorer)) {
        forward_gather(&evaluation->forward);
        add_samples(evaluation, MERGE_GATHER, first, position == 0 ? samples : 0);
    }
}

/* Collective, with one outcome. */
static int conclude(struct scorer *scorer, const struct cluster *cluster, struct scores *scores,
                    struct error *error)
{
    const struct scorer_state counts = scorer_state(scorer, MERGE_SUM);

    *scores = (struct scores){0};
    cluster_sum_counts(cluster, counts.values, counts.count);
    if (cluster_agree(cluster, cluster->rank == 0 ? scorer_finish(scorer, scores, error) : 0,
                      error) < 0) {
        free(scores->confusion);
        return -1;
    }

    cluster_broadcast(cluster, 0, scores, sizeof *scores);
    if (cluster->rank != 0)
        scores->confusion = NULL;
    return 1;
}

static int evaluate_batches(struct engine *engine, int set, struct scores *scores,
                            struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    const int64_t samples = data_samples(engine->resolved->data, set);
    const int64_t batch = engine->resolved->plan_options.batch;
    struct evaluation evaluation = {.cluster = cluster};
    struct forward *forward = &evaluation.forward;
    struct consensus consensus = {0};
    int result = open_evaluation(&evaluation, engine, set, error);

    for (int64_t done = 0; done < samples; done += batch) {
        if (result == 0)
            result = forward_feed(forward, &evaluation.feed, forward->notes, error);
        forward_serve(engine);
        result = consensus_reach(cluster, &consensus, result, error);
        if (result < 0 || consensus.signals)
            break;
        score_batch(&evaluation, engine, done, (int)MIN_OF(batch, samples - done));
    }
    if (result == 0 && !consensus.signals)
        result = conclude(evaluation.scorer, cluster, scores, error);

    scorer_destroy(evaluation.scorer);
    feed_close(&evaluation.feed);
    forward_close(forward);
    return result;
}

int evaluate(struct engine *engine, int set, struct scores *scores, struct error *error)
{
    const struct resolved_run *resolved = engine->resolved;
    const struct cluster *cluster = engine->backend->options.cluster;

    if (!sample_has_spatial_target(&resolved->model->form))
        return evaluate_batches(engine, set, scores, error);

    struct scorer *scorer = scorer_create(resolved->config, resolved->model, resolved->data, set,
                                          cluster->rank == 0, error);
    int result = evaluate_dense(engine, set, scorer, error);

    if (result > 0)
        result = conclude(scorer, cluster, scores, error);
    scorer_destroy(scorer);
    return result;
}

struct stream_name evaluate_stream(const struct resolved_run *task, int set)
{
    struct stream_name stream;

    snprintf(stream.text, sizeof stream.text, "%s%s%s", task->task ? task->task : "",
             task->task ? "." : "", data_set_name(task->data, set));
    return stream;
}
