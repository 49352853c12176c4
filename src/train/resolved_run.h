/* A resolved run: a config with every "auto" replaced by a value, and the data, model and plans
 * that follow from it. It says what a run computes, but not where.
 *
 * A run without tasks is its own one task. In a run with them, each task has a resolved run with
 * its own config, data, model and plan, but no update. The one of the whole run then has no data
 * and no plan, and its model has every task's tensors but no layers. */
#ifndef STINT_TRAIN_RESOLVED_RUN_H
#define STINT_TRAIN_RESOLVED_RUN_H

#include "data/data.h"
#include "model/plan.h"
#include "store/checkpoint/import.h"
#include "train/evaluation/policy.h"
#include "train/optimizer/schedule.h"
#include "train/optimizer/update.h"
#include "train/sharding.h"
#include "train/task_schedule.h"

struct resolved_run {
    const struct config *config;
    struct data *data;
    struct import *import; /* NULL unless the model is an imported one */
    struct model *model;
    struct plan *plan;
    struct plan_options plan_options;
    struct update update;
    struct schedule schedule;
    struct policy policy;
    struct task_schedule task_schedule;
    int slots;
    int64_t epoch_steps;
    int64_t steps;

    const char *task; /* its name; NULL for a whole run */
    double weight;
    struct config *derived;     /* a task's config, where the resolved run owns it */
    struct resolved_run *tasks; /* NULL unless this is a run with tasks */
    int task_count;             /* at least 1 */
};

static inline const struct resolved_run *resolved_task(const struct resolved_run *resolved,
                                                       int index)
{
    return resolved->tasks ? &resolved->tasks[index] : resolved;
}

extern const struct config_key resolved_keys[];

/* Collective, with one outcome. Settles the config's automatic values that touch the numbers. The
 * config and the cluster outlive the resolved run. It takes `import` over, even if it fails; that
 * is NULL unless the run has model.file. */
struct resolved_run *resolved_create(struct config *config, struct import *import,
                                     const struct cluster *cluster, struct error *error);

/* A resolved run that only runs its model forward, with a run's settled config, or one derived from
 * it for `task`. It takes the import and the data over, even if it fails, and needs only the
 * data's form. `one_position` and `feature_layer` are the plan's. */
struct resolved_run *resolved_create_forward(struct config *config, struct import *import,
                                             const char *task, struct data *data, bool one_position,
                                             const char *feature_layer, struct error *error);
void resolved_destroy(struct resolved_run *resolved);

/* The values that a new run's tensor of that index has without model.weights. An imported model
 * needs its file for them. */
int resolved_initialise(const struct resolved_run *resolved, int index, float *values,
                        struct error *error);

/* The run's length if it had that config. */
int64_t resolved_steps_under(const struct resolved_run *resolved, const struct config *config);

/* Puts the means and deviations of a task's samples where its graph reads them, in this rank's
 * ranges of a state in host memory. */
int resolved_copy_statistics(const struct resolved_run *task, const struct sharding *sharding,
                             float *state, struct error *error);

#endif
