/* The training loop. Every decision in it is the same on all ranks. */
#include "train/training.h"

#include "base/clock.h"
#include "cluster/signals.h"
#include "train/evaluate.h"
#include "train/feed.h"
#include "train/step.h"
#include "train/vote.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct loop {
    struct training *training;
    struct engine *engine;
    const struct recipe *recipe;
    const struct cluster *cluster;
    struct checkpoint_header *position; /* its step counts the steps submitted */
    struct feed feed;
    int64_t last_step; /* of this stint */
    int64_t every_steps;
    double every_seconds;
    double saved_at;
    bool validated_since_saving;
    double data_wait;
    double step_waits[SIDES];

    /* This rank's own first failure, which the next vote makes everyone's. */
    int result;
    struct error *error;
};

static void announce(const struct loop *loop, struct event event)
{
    const struct training *training = loop->training;

    event.engine = loop->engine;
    event.data_wait = loop->data_wait;
    for (size_t i = 0; i < training->listener_count; i++)
        training->listeners[i].hear(training->listeners[i].context, &event);
}

static void record(struct loop *loop, const char *stream, int64_t step, const struct metric *row,
                   size_t count)
{
    if (loop->training->metrics && loop->result == 0)
        loop->result =
            metrics_append(loop->training->metrics, stream, step, row, count, loop->error);
}

/* Takes in the outcome of steps until at most `left` are pending. */
static void collect(struct loop *loop, int left)
{
    while (loop->result == 0 && step_pending(loop->engine) > left) {
        struct mailbox outcome;

        loop->result = step_collect(loop->engine, &outcome, loop->error);
        if (loop->result < 0)
            return;

        const int64_t step = outcome.controls.step;
        const double rate = schedule_rate(&loop->recipe->schedule, step, &loop->position->plateau);
        loader_give_back(loop->feed.loader);
        record(loop, "train", step, (struct metric[]){{"loss", outcome.loss}, {"lr", rate}}, 2);
        record(loop, "time", step, &(struct metric){"data_wait", loop->step_waits[step % SIDES]},
               1);
        announce(loop,
                 (struct event){EVENT_STEP, .step = step, .loss = outcome.loss, .rate = rate});

        if (!isfinite(outcome.loss))
            loop->result = error_set(loop->error, STINT_DIVERGED,
                                     "training diverged: the loss is %g at step %" PRId64,
                                     fabsf(outcome.loss), step);
    }
}

/* Collective. */
static int drain(struct loop *loop)
{
    collect(loop, 0);
    return cluster_agree(loop->cluster, loop->result, loop->error);
}

/* Collective. */
static int save(struct loop *loop)
{
    const int64_t step = loop->position->step;

    if (drain(loop) < 0)
        return -1;

    if (loop->training->saved_step != step || loop->validated_since_saving) {
        if (training_save(loop->training, false, loop->error) < 0)
            return -1;
        announce(loop, (struct event){EVENT_CHECKPOINT, .step = step});
    }
    loop->validated_since_saving = false;
    loop->saved_at = clock_seconds();
    return 0;
}

static bool validation_is_due(const struct loop *loop)
{
    const int64_t step = loop->position->step;

    return data_samples(loop->recipe->data, SPLIT_VAL) > 0 &&
           loop->position->validated_step < step &&
           (step % loop->recipe->epoch_steps == 0 || step == loop->recipe->steps);
}

static bool is_best(const struct checkpoint_header *position, const struct scores *scores)
{
    const double score = scores->metrics[scores->deciding].value;

    if (!isfinite(scores->metrics[0].value) || !isfinite(score))
        return false;
    return position->best_step == 0 ||
           (scores->higher_is_better ? score > position->best_score : score < position->best_score);
}

/* Collective. After a signal it stays due, for the next stint. */
static int validate(struct loop *loop)
{
    struct checkpoint_header *position = loop->position;
    struct scores scores;
    const int finished =
        drain(loop) < 0 ? -1 : evaluate(loop->engine, SPLIT_VAL, &scores, loop->error);

    if (finished <= 0)
        return finished;

    position->validated_step = position->step;
    loop->validated_since_saving = true;
    schedule_observe(&loop->recipe->schedule, position->step, scores.metrics[0].value,
                     &position->plateau);
    record(loop, "val", position->step, scores.metrics, scores.count);
    if (scores.confusion && loop->result == 0)
        loop->result = metrics_append_matrix(loop->training->metrics, "confusion", position->step,
                                             "val", (size_t)loop->recipe->model->form.outputs,
                                             scores.confusion, loop->error);
    announce(loop, (struct event){EVENT_VALIDATION, .step = position->step, .scores = &scores});
    free(scores.confusion);
    if (!is_best(position, &scores))
        return 0;

    position->best_step = position->step;
    position->best_score = scores.metrics[scores.deciding].value;
    snprintf(position->best_metric, sizeof position->best_metric, "%s",
             scores.metrics[scores.deciding].name);
    return training_save(loop->training, true, loop->error);
}

static bool checkpoint_is_due(const struct loop *loop)
{
    const int64_t step = loop->position->step;

    return (loop->every_steps > 0 && step > 0 && step % loop->every_steps == 0) ||
           (loop->every_seconds > 0 && clock_seconds() - loop->saved_at >= loop->every_seconds);
}

/* Collective. Ends with a checkpoint, and leaves in `signals` any that ended it. */
static int run_steps(struct loop *loop, unsigned *signals)
{
    for (;;) {
        const int64_t step = loop->position->step + 1;
        struct batch batch;

        if (validation_is_due(loop) && validate(loop) < 0)
            return -1;

        const double asked_at = clock_seconds();
        if (loop->result == 0 && step <= loop->last_step)
            loop->result = loader_take(loop->feed.loader, &batch, loop->error);

        struct vote vote = {0, checkpoint_is_due(loop), clock_seconds() - asked_at};
        if (vote_cast(loop->cluster, &vote, loop->result, loop->error) < 0)
            return -1;

        *signals = vote.signals;
        if (vote.signals || step > loop->last_step)
            return save(loop);
        if (vote.checkpoint_due && save(loop) < 0)
            return -1;

        const double rate = schedule_rate(&loop->recipe->schedule, step, &loop->position->plateau);
        step_submit(loop->engine, &batch, (struct step_controls){step, (float)rate});
        loop->position->step = step;
        loop->step_waits[step % SIDES] = vote.data_wait;
        loop->data_wait += vote.data_wait;
        collect(loop, loop->engine->backend->lag);
    }
}

/* Keeps the rows that led up to it, for the post-mortem. */
static void note_divergence(const struct loop *loop)
{
    const struct training *training = loop->training;
    struct error ignored;

    if (training->metrics)
        metrics_save(training->metrics, folder_file(training->folder, FOLDER_METRICS).text,
                     &ignored);
    error_append(loop->error, "; start a new run with a lower optimizer.lr or a longer "
                              "schedule.warmup_steps");
}

static struct event conclude(const struct loop *loop, int result, unsigned signals)
{
    struct event end = {EVENT_END, .step = loop->position->step};

    if (result < 0) {
        end.step = MAX_OF(loop->training->saved_step, 0);
        end.status = loop->error->status;
        end.reason = loop->error->message;
    } else if (end.step == loop->recipe->steps && !validation_is_due(loop)) {
        end.status = STINT_OK;
        end.reason = "finished";
    } else {
        end.status = signals & SIGNAL_INT ? STINT_INTERRUPTED : STINT_CONTINUE;
        end.reason = signals ? signals_name(signals) : "--stop-after";
    }
    return end;
}

enum stint_status training_run(struct training *training, struct error *error)
{
    const struct recipe *recipe = training->engine->recipe;
    const int64_t first = training->position.step;
    const int64_t left = recipe->steps - first;
    struct loop loop = {
        .training = training,
        .engine = training->engine,
        .recipe = recipe,
        .cluster = training->engine->backend->options.cluster,
        .position = &training->position,
        .last_step = first + (training->stop_after < 0 ? left : MIN_OF(left, training->stop_after)),
        .every_steps = config_integer(recipe->config, "checkpoint.every_steps"),
        .every_seconds = config_real(recipe->config, "checkpoint.every_seconds"),
        .saved_at = clock_seconds(),
        .error = error,
    };
    unsigned signals = 0;

    loop.result = feed_open(&loop.feed, loop.engine, SPLIT_TRAIN, first, loop.last_step, error);
    announce(&loop, (struct event){EVENT_START, .step = first});

    const int result = run_steps(&loop, &signals);
    if (result < 0 && error->status == STINT_DIVERGED)
        note_divergence(&loop);

    const struct event end = conclude(&loop, result, signals);
    announce(&loop, end);
    feed_close(&loop.feed);
    return end.status;
}
