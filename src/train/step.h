/* One training step: slots, the tree, the exchange and the update. */
#ifndef STINT_TRAIN_STEP_H
#define STINT_TRAIN_STEP_H

#include "store/metrics/metrics.h"
#include "train/engine.h"

struct step_outcome {
    int64_t step;
    double loss;                     /* with tasks, the weighted sum of those that the step took */
    struct metric losses[MAX_TASKS]; /* TASK.loss for each of those, without its weight */
    size_t count;
    bool is_empty; /* no token of the batch counts, so it has no loss */
};

/* Collective. Queues a step on this rank's part of the batch of each task that it takes,
 * which stay in use until the step is collected. At most SIDES steps may be uncollected. */
void step_submit(struct engine *engine, const struct batch *batches, struct step_controls controls);

/* Waits for the oldest uncollected step. */
int step_collect(struct engine *engine, struct step_outcome *outcome, struct error *error);

/* Collective. Queues on the main stream the sum of one task's slots over all ranks, as a step does.
 */
void step_exchange(const struct engine *task);

/* Collective. Queues a part of the update on the main stream, as a step does after its exchange. */
void step_update(const struct engine *engine, struct op_range range, int side);

static inline int64_t step_pending(const struct engine *engine)
{
    return engine->submitted - engine->collected;
}

#endif
