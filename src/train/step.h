/* One training step: slots, the tree, the exchange and the update. */
#ifndef STINT_TRAIN_STEP_H
#define STINT_TRAIN_STEP_H

#include "train/engine.h"

/* Collective. Queues a step on this rank's part of its batch, which stays in use until the step is
 * collected. At most SIDES steps may be uncollected. */
void step_submit(struct engine *engine, const struct batch *batch, struct step_controls controls);

/* Waits for the oldest uncollected step. */
int step_collect(struct engine *engine, struct mailbox *outcome, struct error *error);

static inline int64_t step_pending(const struct engine *engine)
{
    return engine->submitted - engine->collected;
}

#endif
