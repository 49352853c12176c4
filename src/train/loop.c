#include "train/loop.h"

#include "base/clock.h"
#include "cluster/signals.h"
#include "train/checkpointing/checkpointing.h"
#include "train/evaluation/validation.h"
#include "train/step.h"

static void note_durable(struct loop *loop)
{
    if (loop->checkpoint_step < 0)
        return;

    loop->training->saved_step = loop->checkpoint_step;
    loop->checkpoint_step = -1;
    loop_announce(loop, (struct event){EVENT_CHECKPOINT, .step = loop->training->saved_step});
}

/* Collective. */
static int await_checkpoint(struct loop *loop)
{
    phase_timer_switch(&loop->training->times, PHASE_CHECKPOINT);
    if (training_await(loop->training, loop->error) < 0)
        return -1;
    note_durable(loop);
    return 0;
}

/* A checkpoint's pause may go on in the next step, until that has been submitted. */
static void note_pause(struct loop *loop)
{
    const double late = loop->training->late_copy_seconds;

    if (loop->pause > 0)
        loop_record(loop, "time", loop->header->step,
                    &(struct metric){"checkpoint_pause", loop->pause + late}, 1);
    loop->pause = 0;
}

/* Collective. Begins a checkpoint. */
static int save(struct loop *loop)
{
    const int64_t step = loop->header->step;

    if (loop_drain(loop) < 0)
        return -1;

    const double began = clock_seconds();
    if (loop->checkpoint_step >= 0 && await_checkpoint(loop) < 0)
        return -1;

    phase_timer_switch(&loop->training->times, PHASE_CHECKPOINT);
    if (loop->training->saved_step != step || loop->evaluated_since_checkpoint) {
        if (training_save(loop->training, NULL, 0, loop->error) < 0)
            return -1;
        loop->checkpoint_step = step;
        loop->pause = clock_seconds() - began;
        if (!loop->engine->before_update || loop->training->ending)
            note_pause(loop);
    }
    loop->evaluated_since_checkpoint = false;
    loop->saved_at = clock_seconds();
    phase_timer_switch(&loop->training->times, PHASE_COMPUTE);
    return 0;
}

static bool checkpoint_is_due(const struct loop *loop)
{
    const int64_t step = loop->header->step;

    return (loop->every_steps > 0 && step > 0 && step % loop->every_steps == 0) ||
           step == schedule_step_before_decay(&loop->resolved->schedule) ||
           (loop->every_seconds > 0 && clock_seconds() - loop->saved_at >= loop->every_seconds);
}

/* Collective. */
static void take_step(struct loop *loop, double data_wait)
{
    struct checkpoint_header *header = loop->header;
    const int64_t step = header->step + 1;
    const double rate = schedule_rate(&loop->resolved->schedule, step, &header->plateau);

    if (header->step % loop->resolved->epoch_steps == 0)
        loop_announce(loop, (struct event){EVENT_EPOCH_START, .step = step});
    loop_announce(loop, (struct event){EVENT_STEP_START, step, .rate = rate});

    loop->step_starts[step % SIDES] = clock_seconds() - data_wait;

    const double waited = cluster_waited_seconds();
    step_submit(loop->engine, loop->supply.batches, (struct step_controls){step, (float)rate});
    note_pause(loop);
    header->step = step;
    header->concluded = false;
    loop->step_waits[step % SIDES] = data_wait;
    loop_collect(loop, loop->training->lockstep ? 0 : loop->engine->backend->lag);
    phase_timer_switch(&loop->training->times, PHASE_COMPUTE);
    phase_timer_move(&loop->training->times, PHASE_COMPUTE, PHASE_EXCHANGE,
                     cluster_waited_seconds() - waited);
    phase_timer_move(&loop->training->times, PHASE_COMPUTE, PHASE_CHECKPOINT,
                     loop->training->late_copy_seconds);
    loop->training->late_copy_seconds = 0;
}

/* Collective. The last validation or the test pass has failed, which must not cost the training. */
static int save_after_failure(struct loop *loop)
{
    struct error failure = *loop->error;

    loop->training->ending = true;
    if (save(loop) == 0 && await_checkpoint(loop) == 0)
        error_append(&failure,
                     ". Training itself is complete, and saved as " FOLDER_LAST "; the same "
                     "command tries the evaluation again");
    *loop->error = failure;
    return -1;
}

/* Collective. Ends by beginning a checkpoint, and leaves the last consensus, which says why. */
static int run_steps(struct loop *loop, struct consensus *consensus)
{
    struct checkpoint_header *header = loop->header;
    struct phase_timer *times = &loop->training->times;
    const int turns =
        loop->engine->layout.workers > 0 ? span_size(loop->engine->workers[0].range) : 0;

    for (;;) {
        if (validation_step(loop) < 0)
            return loop->state_is_final ? save_after_failure(loop) : -1;

        const bool goes_on = header->step < loop->last_step && !header->ended_early;
        const double asked_at = clock_seconds();
        if (loop->result == 0 && goes_on)
            loop->result = supply_take(&loop->supply, header->step + 1, loop->error);

        const double own_wait = clock_seconds() - asked_at;
        *consensus = (struct consensus){.stop = loop->stop,
                                        .finish = loop->finish,
                                        .checkpoint_due = checkpoint_is_due(loop),
                                        .data_wait = own_wait};
        if (loop->result == 0)
            loop->result = training_poll(loop->training, consensus, loop->error);
        if (consensus_reach(loop->cluster, consensus, loop->result, loop->error) < 0)
            return -1;
        if (!consensus->writing)
            training_commit(loop->training);
        if (consensus->saved)
            note_durable(loop);
        phase_timer_switch(times, PHASE_COMPUTE);
        phase_timer_move(times, PHASE_COMPUTE, PHASE_DATA, consensus->data_wait);

        if (consensus->finish && !header->ended_early) {
            header->ended_early = true;
            loop->evaluated_since_checkpoint = true;
            continue;
        }
        if (consensus->signals || consensus->stop || !goes_on) {
            loop->training->ending = true;
            loop->training->preempted =
                goes_on && !consensus->stop && signals_status(consensus->signals) == STINT_CONTINUE;
            return save(loop);
        }
        if (consensus->checkpoint_due && save(loop) < 0)
            return -1;

        const double began = straggler_clock();
        take_step(loop, consensus->data_wait);
        straggler_note_step(&loop->straggler, loop->cluster, turns,
                            own_wait + straggler_clock() - began);
    }
}

static struct event describe_end(const struct loop *loop, int result,
                                 const struct consensus *consensus)
{
    struct event end = {EVENT_END, .step = loop->header->step};

    if (result < 0) {
        end.step = MAX_OF(loop->training->saved_step, 0);
        end.status = loop->error->status;
        end.reason = loop->error->message;
    } else if (header_is_final(loop->header, loop->resolved->steps)) {
        end.status = STINT_OK;
        end.reason = "finished";
    } else if (consensus->stop) {
        end.status = STINT_STOPPED;
        end.reason = "request";
    } else {
        end.status = signals_status(consensus->signals);
        end.reason = consensus->signals ? signals_name(consensus->signals) : "--stop-after";
    }
    return end;
}

enum stint_status training_run(struct training *training, struct error *error)
{
    const struct resolved_run *resolved = training->engine->resolved;
    const int64_t first = training->header.step;
    const int64_t left = resolved->steps - first;
    struct loop loop = {
        .training = training,
        .engine = training->engine,
        .resolved = resolved,
        .cluster = training->engine->backend->options.cluster,
        .header = &training->header,
        .last_step = first + (training->stop_after < 0 ? left : MIN_OF(left, training->stop_after)),
        .every_steps = config_integer(resolved->config, "checkpoint.every_steps"),
        .every_seconds = config_real(resolved->config, "checkpoint.every_seconds"),
        .saved_at = clock_seconds(),
        .checkpoint_step = -1,
        .error = error,
    };
    struct consensus consensus = {0};

    loop.result = checkpointing_begin(training, error);
    if (loop.result == 0)
        loop.result = supply_open(&loop.supply, loop.engine, first, loop.last_step, error);
    validation_begin(&loop);
    loop_announce(&loop, (struct event){EVENT_START, .step = first});
    if (training->saved_step < 0)
        loop_announce(&loop, (struct event){EVENT_RUN_START, .step = first});
    phase_timer_switch(&training->times, PHASE_COMPUTE);

    /* Even after a failure, what is being written may become durable, or tell the cause. */
    int result = run_steps(&loop, &consensus);
    if (await_checkpoint(&loop) < 0)
        result = -1;
    if (result == 0 && header_is_final(loop.header, resolved->steps))
        loop_announce(&loop, (struct event){EVENT_RUN_END, .step = loop.header->step});
    if (result == 0)
        result = cluster_agree(loop.cluster, loop.result, error);
    if (result < 0 && error->status == STINT_DIVERGED)
        error_append(error, "; start a new run with a lower optimizer.lr or a longer "
                            "schedule.warmup_steps");

    const struct event end = describe_end(&loop, result, &consensus);
    phase_timer_switch(&training->times, PHASE_COMPUTE);
    loop_announce(&loop, end);
    checkpointing_end(training);
    supply_close(&loop.supply);
    return end.status;
}
