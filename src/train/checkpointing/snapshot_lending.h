/* How a whole state reaches the checkpoint writer, on rank 0. A device's is copied into the
 * snapshot. On the CPU, the writer reads the weights in place. They are copied only if the next
 * step is about to change them before it has finished. So a checkpoint that is quicker than a step
 * takes no pause and no memory. */
#ifndef STINT_TRAIN_CHECKPOINTING_SNAPSHOT_LENDING_H
#define STINT_TRAIN_CHECKPOINTING_SNAPSHOT_LENDING_H

#include "train/training.h"

/* After each step. Has the snapshot's memory provided early, if copies are likely. */
void lending_anticipate(struct training *training);

/* Once for a step, while the writer is idle. It brings the checkpoint header's counters up to date,
 * and does no more unless the state `is_lent`. */
int lending_prepare(struct training *training, bool is_lent, struct error *error);

/* For each save of that step. They stay as they are until the writer is idle. */
struct checkpoint_arrays lending_arrays(struct training *training);

#endif
