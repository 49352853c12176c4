/* How sharded ranks run their slots: all together, in rounds of one slot for each worker, and each
 * round stage by stage. While the workers compute a stage, the main stream gathers the weights of
 * the next and exchanges the results of the one before.
 *
 * All of these are collective, and only queue work, which the main stream has joined when they
 * return. They take a task's engine. */
#ifndef STINT_TRAIN_SHARDED_STEP_H
#define STINT_TRAIN_SHARDED_STEP_H

#include "train/engine.h"

/* Leaves this rank's ranges of the batch's summed result in `total`, and the loss after them. */
void sharded_step_train(const struct engine *task, int side);

/* The gathers and exchanges of that alone, for a profile. */
void sharded_step_exchange(const struct engine *task);

/* Evaluates this rank's first `slots`, which may be none, in `rounds`, the same on all ranks. */
void sharded_step_evaluate(const struct engine *task, int slots, int rounds);

/* If the layout `keeps_whole`, gathers the whole state. */
void sharded_step_renew(const struct engine *engine);

#endif
