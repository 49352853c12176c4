#include "train/policy.h"

#include "train/recipe.h"
#include "train/score.h"

#include <string.h>

static const char *const modes[] = {"min", "max"};

const struct config_key policy_keys[] = {
    {.name = "eval.at_start",
     .type = CONFIG_FLAG,
     .fallback = "false",
     .aliases = "run_before_training num_sanity_val_steps eval_on_start",
     .help = "Validate before the first step too."},
    {.name = "eval.every_epochs",
     .type = CONFIG_INTEGER,
     .fallback = "1",
     .most = 1e7,
     .aliases = "check_val_every_n_epoch val_every",
     .help = "Validate after this many epochs, and at the end; 0 is at the end only."},
    {.name = "eval.every_steps",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = 1e15,
     .aliases = "val_check_interval eval_steps",
     .help = "Validate after this many steps, and at the end; wins over eval.every_epochs."},
    {.name = "eval.set",
     .type = CONFIG_TEXT,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .help = "The validation set that chooses best.h5; auto is data.val, or else the first."},
    {.name = "eval.metric",
     .type = CONFIG_TEXT,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .aliases = "monitor score_name metric_for_best_model",
     .help = "The metric that chooses best.h5; auto is accuracy for classes, and otherwise loss."},
    {.name = "eval.mode",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(modes),
     .aliases = "direction greater_is_better",
     .help = "Whether the least or the most of that metric is best; auto goes by the metric."},
    {.name = "eval.task",
     .type = CONFIG_TEXT,
     .help = "With tasks, the one whose score chooses best.h5 and stops the run early; without "
             "this key, the weighted mean of their losses does."},
    {.name = "eval.patience",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = 1e9,
     .aliases = "early_stopping early_stopping_patience",
     .help = "Finish the run early after this many validations in a row without improvement."},
    {.name = "eval.min_delta",
     .type = CONFIG_REAL,
     .fallback = "0",
     .most = 1e38,
     .aliases = "threshold early_stopping_threshold",
     .help = "For eval.patience, a score must gain more than this to count as an improvement."},
    {0},
};

/* A set may be called by its stream, "val_hard", or as the config names it, "hard". */
static bool is_called(const char *stream, const char *name)
{
    const char *own = strchr(stream, '_');

    return strcmp(stream, name) == 0 || (own && strcmp(own + 1, name) == 0);
}

static int choose_set(struct criterion *criterion, const struct recipe *task, struct error *error)
{
    const char *wanted =
        config_has(task->config, "eval.set") ? config_text(task->config, "eval.set") : NULL;
    const char *separator = "; it has ";

    criterion->set = -1;
    error_describe(error, STINT_BAD_INPUT, "eval.set: the run has no validation set '%s'",
                   wanted ? wanted : "");
    for (int set = 0; set < data_set_count(task->data); set++) {
        const char *stream = data_set_name(task->data, set);

        if (data_set_role(task->data, set) != ROLE_VAL)
            continue;
        if (!wanted || is_called(stream, wanted)) {
            criterion->set = set;
            return 0;
        }
        error_append(error, "%s%s", separator, stream);
        separator = ", ";
    }
    return wanted ? -1 : 0;
}

static int choose_metric(struct criterion *criterion, const struct recipe *task,
                         struct error *error)
{
    const struct config *config = task->config;
    const struct score_list list = scorer_list(config, data_form(task->data));
    size_t metric = list.deciding;

    if (config_has(config, "eval.metric")) {
        const char *wanted = config_text(config, "eval.metric");

        error_describe(error, STINT_BAD_INPUT, "eval.metric: '%s' is not among the run's metrics",
                       wanted);
        for (metric = 0; metric < list.count && strcmp(list.metrics[metric].name, wanted) != 0;
             metric++)
            error_append(error, "%s%s", metric == 0 ? ": " : ", ", list.metrics[metric].name);
        if (metric == list.count) {
            error_append(error, "; choose one of those, or add it with the keys under metrics");
            return -1;
        }
    }

    criterion->metric = metric;
    criterion->higher_is_better = config_has(config, "eval.mode")
                                      ? config_choice(config, "eval.mode") == 1
                                      : list.metrics[metric].higher_is_better;
    return 0;
}

/* What a task has from the top of the config may be meant for the others. */
static int refuse_idle_criterion(const struct criterion *criterion, const struct recipe *task,
                                 const struct config *run, struct error *error)
{
    static const char *const keys[] = {"eval.metric", "eval.mode"};

    for (size_t i = 0; criterion->set < 0 && i < COUNT_OF(keys); i++) {
        if (config_has(task->config, keys[i]) &&
            (!config_has(run, keys[i]) ||
             strcmp(config_text(task->config, keys[i]), config_text(run, keys[i])) != 0))
            return error_input(error,
                               "%s has no effect without a validation set; give the task "
                               "data.val, or remove it",
                               keys[i]);
    }
    return 0;
}

static int choose_leader(struct policy *policy, const struct recipe *recipe, struct error *error)
{
    const char *wanted = config_text(recipe->config, "eval.task");

    policy->leading_task = recipe->tasks ? -1 : 0;
    if (!wanted)
        return 0;
    if (!recipe->tasks)
        return error_input(error, "eval.task has an effect only with tasks; remove it");

    for (int task = 0; task < recipe->task_count; task++) {
        if (strcmp(recipe->tasks[task].task, wanted) == 0 && policy->criteria[task].set >= 0) {
            policy->leading_task = task;
            return 0;
        }
    }
    return error_input(error,
                       "eval.task: there is no task '%s' with a validation set; name one of "
                       "those under tasks, and give it data.val",
                       wanted);
}

/* The first key, from that one up to `end`, that is not at its default. */
static const char *first_changed(const struct config *config, size_t first, size_t end)
{
    for (const struct config_key *key = policy_keys + first; key < policy_keys + end; key++) {
        const char *value = config_text(config, key->name);

        if (value && (!key->fallback || strcmp(value, key->fallback) != 0))
            return key->name;
    }
    return NULL;
}

static int refuse_idle_keys(const struct policy *policy, const struct recipe *recipe,
                            struct error *error)
{
    const size_t timing_keys = 3;
    const char *idle = policy_decides(policy, recipe->task_count)
                           ? NULL
                           : first_changed(recipe->config, policy->validates ? timing_keys : 0,
                                           COUNT_OF(policy_keys) - 1);

    if (idle)
        return error_input(error,
                           "%s has no effect without a validation set; set data.val, or "
                           "remove it",
                           idle);
    if (policy->least_gain > 0 && policy->patience == 0)
        return error_input(error, "eval.min_delta has an effect only with eval.patience; set that, "
                                  "or remove it");
    if (policy->patience > 0 && policy->period == 0)
        return error_input(error, "eval.patience has no effect on a run that validates only at its "
                                  "end; raise eval.every_epochs from 0");
    return 0;
}

int policy_settle(struct policy *policy, const struct recipe *recipe, struct error *error)
{
    const struct config *config = recipe->config;

    *policy = (struct policy){
        .at_start = config_flag(config, "eval.at_start"),
        .period = config_has(config, "eval.every_steps")
                      ? config_integer(config, "eval.every_steps")
                      : config_integer(config, "eval.every_epochs") * recipe->epoch_steps,
        .patience = config_integer(config, "eval.patience"),
        .least_gain = config_real(config, "eval.min_delta"),
    };

    for (int i = 0; i < recipe->task_count; i++) {
        const struct recipe *task = recipe_task(recipe, i);
        struct criterion *criterion = &policy->criteria[i];

        if (choose_set(criterion, task, error) < 0 || choose_metric(criterion, task, error) < 0 ||
            refuse_idle_criterion(criterion, task, config, error) < 0) {
            if (task->task)
                error_prepend(error, "tasks.%s.", task->task);
            return -1;
        }
        for (int set = 0; set < data_set_count(task->data); set++)
            policy->validates |= data_set_role(task->data, set) == ROLE_VAL ||
                                 data_set_role(task->data, set) == ROLE_TRAIN_EVAL;
    }
    return choose_leader(policy, recipe, error) < 0 ? -1 : refuse_idle_keys(policy, recipe, error);
}

bool policy_decides(const struct policy *policy, int task_count)
{
    for (int task = 0; task < task_count; task++) {
        if (policy->criteria[task].set >= 0)
            return true;
    }
    return false;
}
