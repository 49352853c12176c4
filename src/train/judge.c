#include "train/judge.h"

#include "train/evaluate.h"
#include "train/saving.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static bool has_ended(const struct loop *loop)
{
    return loop->position->step == loop->recipe->steps || loop->position->ended_early;
}

static bool validation_is_due(const struct loop *loop)
{
    const int64_t step = loop->position->step;

    return data_samples(loop->recipe->data, SPLIT_VAL) > 0 && step > 0 &&
           loop->position->validated_step < step &&
           (step % loop->recipe->epoch_steps == 0 || has_ended(loop));
}

static bool is_best(const struct best *best, const struct scores *scores)
{
    const double score = scores->metrics[scores->deciding].value;

    if (!isfinite(scores->metrics[0].value) || !isfinite(score))
        return false;
    return !best_exists(best) ||
           (scores->higher_is_better ? score > best->score : score < best->score);
}

static int validate(struct loop *loop)
{
    struct checkpoint_header *position = loop->position;
    struct scores scores;
    const int finished = evaluate(loop->engine, SPLIT_VAL, &scores, loop->error);

    if (finished <= 0)
        return finished;

    position->validated_step = position->step;
    loop->evaluated_since_saving = true;
    schedule_observe(&loop->recipe->schedule, position->step, scores.metrics[0].value,
                     &position->plateau);
    loop_record(loop, "val", position->step, scores.metrics, scores.count);
    if (scores.confusion && loop->result == 0)
        loop->result = metrics_append_matrix(loop->training->metrics, "confusion", position->step,
                                             "val", (size_t)loop->recipe->model->form.outputs,
                                             scores.confusion, loop->error);
    loop_announce(
        loop, (struct event){EVENT_EVALUATION, position->step, .stream = "val", .scores = &scores});
    free(scores.confusion);
    if (!is_best(&position->best, &scores))
        return 0;

    position->best =
        (struct best){.step = position->step, .score = scores.metrics[scores.deciding].value};
    snprintf(position->best.metric, sizeof position->best.metric, "%s",
             scores.metrics[scores.deciding].name);
    return training_save(loop->training, (const char *[]){FOLDER_BEST}, 1, loop->error);
}

int judge_step(struct loop *loop)
{
    if (validation_is_due(loop)) {
        if (loop_drain(loop) < 0)
            return -1;

        timesheet_turn(&loop->training->times, PHASE_EVALUATION);
        if (validate(loop) < 0)
            return -1;
        timesheet_turn(&loop->training->times, PHASE_COMPUTE);
    }
    loop->position->concluded = has_ended(loop) && !validation_is_due(loop);
    return 0;
}
