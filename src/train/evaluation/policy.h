/* A run's policy of evaluation: when it validates, which scores decide, and when it gives up. */
#ifndef STINT_TRAIN_EVALUATION_POLICY_H
#define STINT_TRAIN_EVALUATION_POLICY_H

#include "config/config.h"
#include "store/checkpoint/header.h"

struct data;

struct policy_task {
    const char *name; /* NULL in a run without tasks */
    const struct config *config;
    const struct data *data;
    const struct model *model;
};

/* Which validation's weights are kept as the best. */
enum keep {
    KEEP_BEST,  /* of equal scores, the one with the least loss */
    KEEP_FIRST, /* of equal scores, the first */
    KEEP_LAST   /* the latest, whatever its score */
};

/* The score by which a task's best weights are chosen. */
struct criterion {
    int set;       /* -1 for a task without a validation set */
    size_t metric; /* its place in the set's scores */
    bool higher_is_better;
    enum keep keep;
};

struct policy {
    bool validates; /* the run has something to validate on */
    bool decides;   /* some task has a score that chooses its best weights */
    bool at_start;
    int64_t period;   /* steps from one regular validation to the next; 0 if there are none */
    int64_t patience; /* 0 if it never ends */
    double least_gain;
    struct criterion criteria[MAX_TASKS];
    int leading_task; /* whose score is the run's; -1 for the tasks' weighted loss */
};

extern const struct config_key policy_keys[];

/* Before a task's data is opened. Gives a fold that stops early, or follows a plateau, a part of
 * its training samples to decide on, if it has no other validation set. */
int policy_hold_out(struct config *config, struct error *error);

/* Collective, though a last failure may be one rank's alone. Resolves a task's keys, also without a
 * validation set, so that adding one changes none of them. */
int policy_resolve(struct config *config, const struct model *model, const struct data *data,
                   struct error *error);

/* Says how often a whole run validates. `data` is NULL if it has tasks. */
int policy_resolve_period(struct config *config, const struct data *data, struct error *error);

/* Refuses keys that would have no effect. */
int policy_settle(struct policy *policy, const struct config *config,
                  const struct policy_task *tasks, int task_count, int64_t epoch_steps,
                  struct error *error);

#endif
