/* A run's policy of evaluation: when it validates, which scores decide, and when it gives up. */
#ifndef STINT_TRAIN_POLICY_H
#define STINT_TRAIN_POLICY_H

#include "config/config.h"
#include "store/position.h"

struct recipe;

/* The score by which a task's best weights are chosen. */
struct criterion {
    int set;       /* -1 for a task without a validation set */
    size_t metric; /* its place in the set's scores */
    bool higher_is_better;
};

struct policy {
    bool validates; /* the run has something to validate on */
    bool at_start;
    int64_t period;   /* steps from one regular validation to the next; 0 if there are none */
    int64_t patience; /* 0 if it never ends */
    double least_gain;
    struct criterion criteria[TASKS_MOST];
    int leading_task; /* whose score is the run's; -1 for the tasks' weighted loss */
};

extern const struct config_key policy_keys[];

/* For a recipe that has its data and the length of an epoch. Refuses keys that would have no
 * effect. */
int policy_settle(struct policy *policy, const struct recipe *recipe, struct error *error);

/* Whether any task has a score that decides. */
bool policy_decides(const struct policy *policy, int task_count);

#endif
