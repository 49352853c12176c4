/* Checkpoints, as the loop sees them: rank 0 writes them in the background, or all ranks do if they
 * are in parts, and training stands still for at most a copy. Whatever is saved becomes durable in
 * the order of the calls. */
#ifndef STINT_TRAIN_CHECKPOINTING_CHECKPOINTING_H
#define STINT_TRAIN_CHECKPOINTING_CHECKPOINTING_H

#include "cluster/consensus.h"
#include "train/training.h"

/* The extra in which a task keeps the number of its head's steps. */
#define CHECKPOINT_TASK_STEPS "optimizer_steps"

/* Collective, before any of the others. Rank 0 may fail alone. */
int checkpointing_begin(struct training *training, struct error *error);

/* Collective, with one outcome, while no step is pending. Saves the state, the checkpoint header
 * and the extras under each of these names in the run's folder, or with none, as a numbered
 * checkpoint. It first waits for any earlier step's copy to be written. Weights that are not
 * finite, or that differ among the ranks, are not written, and fail it or one of the calls below.
 */
int training_save(struct training *training, const struct phrase *names, size_t name_count,
                  struct error *error);

/* Fills in `saved`, which only rank 0 can know, and `writing`. Fails if what was saved will never
 * be durable. */
int training_poll(struct training *training, struct consensus *consensus, struct error *error);

/* Collective, once the ranks have agreed that none is `writing` or has failed. Has rank 0 write the
 * indexes that have waited for that. */
void training_commit(struct training *training);

/* Collective, with one outcome. Waits until all that was saved is durable. */
int training_await(struct training *training, struct error *error);

/* Waits for the writing to end, and saves the metrics a last time. */
void checkpointing_end(struct training *training);

#endif
