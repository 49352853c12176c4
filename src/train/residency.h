/* Residency: when a sharded rank has each whole bucket in memory, and where.
 *
 * A plan is cut into stages, each of which begins to use about one more bucket of weights and one
 * of results. A bucket of weights is gathered during the stage before its first use, and dropped
 * after its last. A bucket of results is sent off during the stage after its last write. The
 * weights lie in one window for all workers, and the results in a window for each. */
#ifndef STINT_TRAIN_RESIDENCY_H
#define STINT_TRAIN_RESIDENCY_H

#include "model/plan.h"
#include "train/sharding.h"

enum {
    LOSS_FLOATS = OP_ALIGNMENT / sizeof(float) /* in the loss's bucket, which follows the state's */
};

/* A bucket's time in a window. */
struct stay {
    size_t bucket;
    size_t floats;
    size_t first; /* stage */
    size_t last;
    size_t place; /* in floats */
};

struct stays {
    struct stay *list; /* by their first stage */
    size_t count;
    size_t capacity;
    size_t floats; /* of the window */
};

/* Floats of a window of results that no operation writes, to be zeroed before a stage. */
struct blank {
    size_t stage;
    size_t place;
    size_t floats;
};

struct residency {
    struct op *ops; /* the plan's, with their weights and results in the windows */
    size_t *starts; /* each stage's first operation, and then their number */
    size_t stage_count;
    struct stays weights; /* under SHARD_OPTIMIZER, their window is laid out like the state */
    size_t round_floats;  /* of the weights' stays in training */
    struct stays results;
    struct blank *blanks;
    size_t blank_count;
};

/* Release it even if this fails. */
int residency_plan(struct residency *residency, const struct plan *plan, const struct model *model,
                   const struct sharding *sharding, struct error *error);
void residency_release(struct residency *residency);

/* The stages that make up a slot of training, or one of evaluation. */
struct op_range residency_stages(const struct residency *residency, struct op_range ops);

#endif
