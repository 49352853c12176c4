#include "train/task_schedule.h"

#include "base/random.h"

#include <math.h>
#include <string.h>

/* With the most epochs, a run's steps then still fit 63 bits. */
#define MAX_EPOCH_STEPS 1e11

enum epoch_end {
    END_SHORTEST,
    END_LONGEST
};

static const char *const orders[] = {
    [ORDER_IN_TURN] = "in_turn", [ORDER_BY_WEIGHT] = "by_weight", [ORDER_ALL] = "all"};
static const char *const epoch_ends[] = {[END_SHORTEST] = "shortest", [END_LONGEST] = "longest"};

const struct config_key task_schedule_keys[] = {
    {.name = "tasks",
     .type = CONFIG_NAMED,
     .overlays = "data augment loss metrics eval.set eval.metric eval.mode eval.keep eval.overlap",
     .aliases = "heads datasets",
     .help = "Several tasks that share one trunk, by name; see docs/tasks.md."},
    {.name = "tasks.*.weight",
     .type = CONFIG_REAL,
     .fallback = "1",
     .least = 1e-6,
     .most = 1e6,
     .aliases = "loss_weight probability",
     .help = "Multiplies the task's loss or, with train.task_order=by_weight, its share of the "
             "steps."},
    {.name = "train.task_order",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(orders),
     .aliases = "task_sampling task_schedule round_robin",
     .help = "With tasks, which of them a step trains: the next in turn, one drawn by weight, or "
             "all. auto is in_turn."},
    {.name = "train.epoch_ends",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(epoch_ends),
     .aliases = "multiple_trainloader_mode max_size_cycle min_size",
     .help = "With tasks, whether an epoch ends with the shortest training set, or with the "
             "longest while the others cycle; auto is longest."},
    {0},
};

int task_schedule_settle(struct config *config, bool has_tasks, struct error *error)
{
    const char *const defaults[][2] = {{"train.task_order", orders[ORDER_IN_TURN]},
                                       {"train.epoch_ends", epoch_ends[END_LONGEST]}};

    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        const char *key = defaults[i][0];

        if (config_resolve(config, key, defaults[i][1], error) < 0)
            return -1;
        if (!has_tasks && strcmp(config_text(config, key), defaults[i][1]) != 0)
            return error_input(error, "%s has an effect only with tasks; remove it", key);
    }
    return 0;
}

int task_schedule_plan(struct task_schedule *task_schedule, const struct config *config,
                       const double *weights, const int64_t *batches, int task_count,
                       struct error *error)
{
    const bool longest = config_choice(config, "train.epoch_ends") == END_LONGEST;
    double rates[MAX_TASKS];
    double length = longest ? 0 : INFINITY; /* of an epoch, for a task whose rate is 1 */

    *task_schedule =
        (struct task_schedule){.order = (enum task_order)config_choice(config, "train.task_order"),
                               .task_count = task_count,
                               .seed = (uint64_t)config_integer(config, "run.seed")};
    for (int i = 0; i < task_count; i++) {
        rates[i] = task_schedule->order == ORDER_BY_WEIGHT ? weights[i] : 1;
        length = (longest ? fmax : fmin)(length, (double)batches[i] / rates[i]);
    }

    for (int i = 0; i < task_count; i++) {
        if ((double)task_schedule->epoch_steps + length * rates[i] > MAX_EPOCH_STEPS)
            return error_input(error,
                               "an epoch would have more than %g steps; bring the tasks' "
                               "weights closer together",
                               MAX_EPOCH_STEPS);

        task_schedule->shares[i] = MAX_OF(llround(length * rates[i]), 1);
        task_schedule->epoch_steps =
            task_schedule->shares[i] +
            (task_schedule->order == ORDER_ALL ? 0 : task_schedule->epoch_steps);
    }
    return 0;
}

static int draw(const struct task_schedule *task_schedule, int64_t epoch, int64_t place)
{
    const struct random_permutation shuffle =
        random_permutation(random_stream(task_schedule->seed, RANDOM_TASKS, (uint64_t)epoch, 0),
                           (uint64_t)task_schedule->epoch_steps);
    int64_t lot = (int64_t)random_permute(&shuffle, (uint64_t)place);
    int task = 0;

    while (lot >= task_schedule->shares[task])
        lot -= task_schedule->shares[task++];
    return task;
}

struct task_range task_schedule_at(const struct task_schedule *task_schedule, int64_t step)
{
    const int64_t place = (step - 1) % task_schedule->epoch_steps;

    if (task_schedule->order == ORDER_ALL)
        return (struct task_range){0, task_schedule->task_count};

    const int task = task_schedule->order == ORDER_IN_TURN
                         ? (int)(place % task_schedule->task_count)
                         : draw(task_schedule, (step - 1) / task_schedule->epoch_steps, place);
    return (struct task_range){task, task + 1};
}

void task_schedule_count(const struct task_schedule *task_schedule, int64_t steps,
                         int64_t taken[MAX_TASKS])
{
    const int64_t epochs = steps / task_schedule->epoch_steps;

    for (int task = 0; task < task_schedule->task_count; task++)
        taken[task] = epochs * task_schedule->shares[task];

    for (int64_t step = epochs * task_schedule->epoch_steps + 1; step <= steps; step++) {
        const struct task_range range = task_schedule_at(task_schedule, step);

        for (int task = range.first; task < range.end; task++)
            taken[task]++;
    }
}
