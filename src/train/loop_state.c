#include "train/loop_state.h"

#include "base/clock.h"
#include "train/step.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void loop_announce(struct loop *loop, struct event event)
{
    const struct training *training = loop->training;

    event.engine = loop->engine;
    event.times = &training->times;
    for (size_t i = 0; i < training->listener_count; i++) {
        struct error error;
        const enum heard heard =
            training->listeners[i].hear(training->listeners[i].context, &event, &error);

        loop->stop |= heard == HEARD_STOP;
        loop->finish |= heard == HEARD_FINISH;
        if (heard == HEARD_FAIL && loop->result == 0 && event.kind != EVENT_END) {
            loop->result = -1;
            *loop->error = error;
        }
    }
}

void loop_record(struct loop *loop, const char *stream, int64_t step, const struct metric *row,
                 size_t count)
{
    if (loop->training->metrics && loop->result == 0)
        loop->result =
            metrics_append(loop->training->metrics, stream, step, row, count, loop->error);
}

/* Steps that overlap, as on a GPU, count from the end of the one before. */
static void record_time(struct loop *loop, int64_t step)
{
    const struct sample_shape *shape = &resolved_task(loop->resolved, 0)->model->form;
    const double tokens = (double)loop->resolved->plan_options.batch * sample_context(shape);
    const double began = fmax(loop->step_starts[step % SIDES], loop->collected_at);

    loop->collected_at = clock_seconds();
    const struct metric row[] = {{"data_wait", loop->step_waits[step % SIDES]},
                                 {"tokens_per_second", tokens / (loop->collected_at - began)}};
    loop_record(loop, "time", step, row, sample_has_tokens(shape) ? 2 : 1);
}

void loop_collect(struct loop *loop, int left)
{
    while (loop->result == 0 && step_pending(loop->engine) > left) {
        struct step_outcome outcome;

        loop->result = step_collect(loop->engine, &outcome, loop->error);
        if (loop->result < 0)
            return;

        const int64_t step = outcome.step;
        const double rate = schedule_rate(&loop->resolved->schedule, step, &loop->header->plateau);
        const double loss = outcome.is_empty ? NAN : outcome.loss;
        supply_give_back(&loop->supply, step);
        struct metric row[2 + MAX_TASKS] = {{"loss", loss}, {"lr", rate}};
        memcpy(row + 2, outcome.losses, outcome.count * sizeof *row);
        loop_record(loop, "train", step, row, 2 + outcome.count);
        record_time(loop, step);
        loop_announce(loop, (struct event){EVENT_STEP, step, .loss = loss, .rate = rate});

        if (!isfinite(outcome.loss))
            loop->result = error_set(loop->error, STINT_DIVERGED,
                                     "training diverged: the loss is %g at step %" PRId64,
                                     fabs(outcome.loss), step);
        else if (step % loop->resolved->epoch_steps == 0)
            loop_announce(loop, (struct event){EVENT_EPOCH_END, .step = step});
    }
}

int loop_drain(struct loop *loop)
{
    loop_collect(loop, 0);
    return cluster_agree(loop->cluster, loop->result, loop->error);
}
