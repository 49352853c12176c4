/* Fills the slices that a rank holds of a run's vectors, and never more than one tensor beside
 * them. The arrays are in host memory, laid out as the engine's are. */
#ifndef STINT_TRAIN_CHECKPOINTING_RESTORE_H
#define STINT_TRAIN_CHECKPOINTING_RESTORE_H

#include "store/checkpoint/checkpoint.h"
#include "store/weights/matched.h"
#include "train/engine.h"

/* Collective, with one outcome. The state of a new run: from rank 0's published weights, which may
 * be NULL, and else from the seed or an imported model's file. With weights, it fills `hash`. */
int restore_first_state(const struct engine *engine, const struct matched_weights *weights,
                        float *state, char hash[HEADER_HASH_BYTES], struct error *error);

/* Collective, with one outcome. Every rank reads its own slices of the checkpoint that rank 0 has
 * verified, for each of the arrays that is not NULL. `verified` counts only on rank 0. */
int restore_slices(const struct engine *engine, const struct checkpoint_identity *verified,
                   const struct checkpoint_arrays *arrays, struct error *error);

/* Collective, with one outcome. The weights of the checkpoint at rank 0's `path`, or their moving
 * average; what lies in no tensor stays. Rank 0 gets its `step`. `if_misfit` follows the error
 * about a tensor that the checkpoint lacks. */
int restore_weights(const struct engine *engine, const char *path, bool is_average, float *state,
                    int64_t *step, const char *if_misfit, struct error *error);

/* Adds the statistics of each task's samples, which no checkpoint holds among its tensors. */
int restore_statistics(const struct engine *engine, float *state, struct error *error);

#endif
