#include "train/evaluation/policy.h"

#include "base/log.h"
#include "base/text.h"
#include "data/keys.h"
#include "data/load/balance.h"
#include "train/evaluation/score.h"

#include <string.h>

#define USUAL_SET "val"
#define USUAL_EPOCHS "1"
#define INNER_SHARE "0.1"
#define NEEDS_VALIDATION "%s has no effect without a validation set; set data.val, or remove it"

static const char *const modes[] = {"min", "max"};
static const char *const keeps[] = {
    [KEEP_BEST] = "best", [KEEP_FIRST] = "first_best", [KEEP_LAST] = "last"};

const struct config_key policy_keys[] = {
    {.name = "eval.at_start",
     .type = CONFIG_FLAG,
     .fallback = "false",
     .aliases = "run_before_training num_sanity_val_steps eval_on_start",
     .help = "Validate before the first step too."},
    {.name = "eval.every_epochs",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .most = 1e7,
     .aliases = "check_val_every_n_epoch val_every",
     .help = "Validate every so many epochs, and at the end; 0 for only at the end. auto is 1, or "
             "more often if a language model's epoch is long."},
    {.name = "eval.every_steps",
     .type = CONFIG_INTEGER,
     .least = 1,
     .most = 1e15,
     .aliases = "val_check_interval eval_steps",
     .help = "Validate every so many steps, and at the end. It replaces eval.every_epochs."},
    {.name = "eval.set",
     .type = CONFIG_TEXT,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .help = "The validation set that chooses best.h5. auto is the first one. It takes the fold of "
             "a cross-validation only if there is no other."},
    {.name = "eval.metric",
     .type = CONFIG_TEXT,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .aliases = "monitor score_name metric_for_best_model",
     .help = "The metric that chooses best.h5 and stops a run early. auto is accuracy for classes, "
             "dice for masks, and otherwise loss. It is also loss if one class has over twice the "
             "samples of another."},
    {.name = "eval.mode",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(modes),
     .aliases = "direction greater_is_better",
     .help = "Whether a lower or a higher eval.metric is better. auto knows this for each metric."},
    {.name = "eval.keep",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_AUTO | CONFIG_INHERITED,
     .fallback = "auto",
     .choices = CONFIG_CHOICES(keeps),
     .aliases = "load_best_model_at_end restore_best_weights",
     .help = "Which validation becomes best.h5. best, which is auto, takes the best score and "
             "breaks ties by loss, but acts as last if eval.set is a fold. first_best takes the "
             "earliest best score, even on a fold. last takes the latest validation."},
    {.name = "eval.task",
     .type = CONFIG_TEXT,
     .help = "With tasks, the task whose score chooses best.h5 and stops the run early. By "
             "default, the weighted mean of the tasks' losses does."},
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

static bool is_fold(const struct config *config, const char *stream)
{
    return config_has(config, "data.split.folds") && strcmp(stream, USUAL_SET) == 0;
}

static bool lets_fold_choose(const struct config *config)
{
    return config_has(config, "eval.keep") && config_choice(config, "eval.keep") == KEEP_FIRST;
}

/* The key by which validation changes the training itself, or NULL. */
static const char *steering_key(const struct config *config)
{
    if (config_has(config, "eval.patience"))
        return "eval.patience";
    return strcmp(config_text(config, "schedule.name"), "plateau") == 0 ? "schedule.name=plateau"
                                                                        : NULL;
}

int policy_hold_out(struct config *config, struct error *error)
{
    if (!config_has(config, "data.split.folds") || config_has(config, "data.split.inner") ||
        !steering_key(config) || lets_fold_choose(config) || keys_have_set(config, "data.val") ||
        config_has(config, "data.val_sets"))
        return 0;
    return config_set(config, "data.split.inner", INNER_SHARE, error);
}

static const char *usual_set(const struct config *config, const struct data *data)
{
    for (int set = 0; set < data_set_count(data); set++) {
        if (data_set_role(data, set) == ROLE_VAL && !is_fold(config, data_set_name(data, set)))
            return data_set_name(data, set);
    }
    return USUAL_SET;
}

/* The list's count if it has no such metric. */
static size_t find_metric(const struct score_list *list, const char *name)
{
    size_t metric = 0;

    while (metric < list->count && strcmp(list->metrics[metric].name, name) != 0)
        metric++;
    return metric;
}

/* With uneven classes, a model that has learnt nothing has about the best accuracy. */
int policy_resolve(struct config *config, const struct model *model, const struct data *data,
                   struct error *error)
{
    const struct score_list list = scorer_list(config, model);

    /* Counting takes a pass over the targets, which a run that has begun can do without. */
    if (config_is_auto(config, "eval.metric")) {
        const int uneven =
            scores_classes(data_sample_shape(data)) && !sample_is_dense(data_sample_shape(data))
                ? balance_is_uneven(data, error)
                : 0;

        if (uneven < 0 || config_resolve(config, "eval.metric",
                                         list.metrics[uneven ? 0 : list.deciding].name, error) < 0)
            return -1;
    }

    const size_t metric = find_metric(&list, config_text(config, "eval.metric"));
    const bool higher = metric < list.count && list.metrics[metric].higher_is_better;

    if (config_resolve(config, "eval.set", usual_set(config, data), error) < 0 ||
        config_resolve(config, "eval.mode", modes[higher], error) < 0)
        return -1;
    return config_resolve(config, "eval.keep", keeps[KEEP_BEST], error);
}

/* A language model may never see a second epoch. A batch of validation costs about a third of a
 * step, so this takes a tenth of the time at most, and does not depend on the run's length. */
static int64_t period_for_tokens(const struct config *config, const struct data *data)
{
    const int64_t batch = config_integer(config, "train.batch");
    int64_t batches = 0;

    for (int set = 1; set < data_set_count(data); set++) {
        if (data_set_role(data, set) != ROLE_TEST)
            batches += DIVIDE_UP(data_samples(data, set), batch);
    }
    return ROUND_UP(MAX_OF(3 * batches, 1), 250);
}

/* For tokens it stays "auto", so that validation sets may still be added or dropped. */
int policy_resolve_period(struct config *config, const struct data *data, struct error *error)
{
    if (data && sample_has_tokens(data_sample_shape(data)))
        return 0;
    return config_resolve(config, "eval.every_epochs", USUAL_EPOCHS, error);
}

static int64_t period_of(const struct config *config, const struct data *data, int64_t epoch_steps)
{
    if (config_has(config, "eval.every_steps"))
        return config_integer(config, "eval.every_steps");
    if (config_has(config, "eval.every_epochs"))
        return config_integer(config, "eval.every_epochs") * epoch_steps;
    return MIN_OF(period_for_tokens(config, data), epoch_steps);
}

static int choose_set(struct criterion *criterion, const struct policy_task *task,
                      struct error *error)
{
    const char *wanted = config_text(task->config, "eval.set");
    int others = 0;

    criterion->set = -1;
    error_describe(error, STINT_BAD_INPUT, "eval.set: the run has no validation set '%s'", wanted);
    for (int set = 0; set < data_set_count(task->data); set++) {
        const char *stream = data_set_name(task->data, set);

        if (data_set_role(task->data, set) != ROLE_VAL)
            continue;
        if (is_called(stream, wanted)) {
            criterion->set = set;
            return 0;
        }
        error_append(error, "%s%s", others++ > 0 ? ", " : "; it has ", stream);
    }
    return others == 0 && strcmp(wanted, USUAL_SET) == 0 ? 0 : -1;
}

/* What a task has from the top of the config may be meant for the others. */
static bool is_own(const struct policy_task *task, const struct config *run, const char *key)
{
    return !task->name || !config_has(run, key) ||
           strcmp(config_text(task->config, key), config_text(run, key)) != 0;
}

/* Without a validation set, the keys may have only what "auto" can have left in a stored config. */
static int refuse_idle_criterion(const struct criterion *criterion, const struct score_list *list,
                                 const struct policy_task *task, const struct config *run,
                                 struct error *error)
{
    const struct {
        const char *name;
        bool is_usual;
    } keys[] = {
        {"eval.metric", criterion->metric == 0 || criterion->metric == list->deciding},
        {"eval.mode",
         criterion->higher_is_better == list->metrics[criterion->metric].higher_is_better},
        {"eval.keep", criterion->keep != KEEP_LAST},
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!keys[i].is_usual && is_own(task, run, keys[i].name))
            return error_input(error, NEEDS_VALIDATION, keys[i].name);
    }
    return 0;
}

/* A fold's score is what a cross-validation reports, so nothing may be chosen by it. */
static int spare_fold(struct criterion *criterion, const struct policy_task *task,
                      struct error *error)
{
    const char *leader = config_text(task->config, "eval.task");
    const char *steering = steering_key(task->config);

    if (!is_fold(task->config, data_set_name(task->data, criterion->set)) ||
        lets_fold_choose(task->config))
        return 0;

    criterion->keep = KEEP_LAST;
    if (!steering || (leader && task->name && strcmp(leader, task->name) != 0))
        return 0;
    return error_input(error,
                       "eval.set is val, the fold whose score is reported, so it cannot also "
                       "decide for %s; pass eval.set=auto data.split.inner=" INNER_SHARE,
                       steering);
}

static int choose_criterion(struct criterion *criterion, const struct policy_task *task,
                            const struct config *run, struct error *error)
{
    const struct config *config = task->config;
    const struct score_list list = scorer_list(config, task->model);
    const char *metric = config_text(config, "eval.metric");

    *criterion = (struct criterion){.metric = find_metric(&list, metric),
                                    .higher_is_better = config_choice(config, "eval.mode") == 1,
                                    .keep = (enum keep)config_choice(config, "eval.keep")};
    if (choose_set(criterion, task, error) < 0)
        return -1;

    if (criterion->metric == list.count) {
        error_describe(error, STINT_BAD_INPUT, "eval.metric: '%s' is not among the run's metrics",
                       metric);
        for (size_t i = 0; i < list.count; i++)
            error_append(error, "%s%s", i == 0 ? ": " : ", ", list.metrics[i].name);
        error_append(error, "; choose one of those, or add it with the keys under metrics");
        return -1;
    }
    if (criterion->set < 0)
        return refuse_idle_criterion(criterion, &list, task, run, error);

    /* A run's stored config has the mode of its own metric. */
    if (criterion->higher_is_better != list.metrics[criterion->metric].higher_is_better)
        log_warning("eval.mode=%s keeps the weights with the worst %s; pass eval.mode=auto unless "
                    "that is meant",
                    config_text(config, "eval.mode"), metric);
    return spare_fold(criterion, task, error);
}

static int choose_leader(struct policy *policy, const struct config *config,
                         const struct policy_task *tasks, int task_count, struct error *error)
{
    const char *wanted = config_text(config, "eval.task");

    policy->leading_task = tasks[0].name ? -1 : 0;
    if (!wanted)
        return 0;
    if (!tasks[0].name)
        return error_input(error, "eval.task has an effect only with tasks; remove it");

    for (int task = 0; task < task_count; task++) {
        if (strcmp(tasks[task].name, wanted) == 0 && policy->criteria[task].set >= 0) {
            policy->leading_task = task;
            return 0;
        }
    }
    return error_input(error,
                       "eval.task: there is no task '%s' with a validation set; name one of "
                       "those under tasks, and give it data.val",
                       wanted);
}

/* The first key, from that one on, that is not at its default and has not been resolved. */
static const char *first_changed(const struct config *config, bool has_tasks, size_t first)
{
    for (const struct config_key *key = policy_keys + first; key->name; key++) {
        const char *value = config_text(config, key->name);
        const bool is_period = strcmp(key->name, "eval.every_epochs") == 0;
        const char *usual = is_period ? USUAL_EPOCHS : key->fallback;

        if (value && (has_tasks || is_period || !(key->traits & CONFIG_AUTO)) &&
            (!usual || strcmp(value, usual) != 0))
            return key->name;
    }
    return NULL;
}

static int refuse_idle_keys(const struct policy *policy, const struct config *config,
                            bool has_tasks, struct error *error)
{
    const size_t timing_keys = 3;
    const char *idle = policy->decides
                           ? NULL
                           : first_changed(config, has_tasks, policy->validates ? timing_keys : 0);

    if (idle)
        return error_input(error, NEEDS_VALIDATION, idle);
    if (policy->least_gain > 0 && policy->patience == 0)
        return error_input(error, "eval.min_delta has an effect only with eval.patience; set that, "
                                  "or remove it");
    if (policy->patience > 0 && policy->period == 0)
        return error_input(error, "eval.patience has no effect on a run that validates only at its "
                                  "end; raise eval.every_epochs from 0");
    return 0;
}

int policy_settle(struct policy *policy, const struct config *config,
                  const struct policy_task *tasks, int task_count, int64_t epoch_steps,
                  struct error *error)
{
    *policy = (struct policy){
        .at_start = config_flag(config, "eval.at_start"),
        .period = period_of(config, tasks[0].data, epoch_steps),
        .patience = config_integer(config, "eval.patience"),
        .least_gain = config_real(config, "eval.min_delta"),
    };

    for (int i = 0; i < task_count; i++) {
        const struct policy_task *task = &tasks[i];

        if (choose_criterion(&policy->criteria[i], task, config, error) < 0) {
            if (task->name)
                error_prepend(error, "tasks.%s.", task->name);
            return -1;
        }
        policy->decides |= policy->criteria[i].set >= 0;
        for (int set = 0; set < data_set_count(task->data); set++)
            policy->validates |= data_set_role(task->data, set) == ROLE_VAL ||
                                 data_set_role(task->data, set) == ROLE_TRAIN_EVAL;
    }
    if (choose_leader(policy, config, tasks, task_count, error) < 0)
        return -1;
    return refuse_idle_keys(policy, config, tasks[0].name != NULL, error);
}
