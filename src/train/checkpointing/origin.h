/* Hashes of what a run began with, by which its files are told from another run's. */
#ifndef STINT_TRAIN_CHECKPOINTING_ORIGIN_H
#define STINT_TRAIN_CHECKPOINTING_ORIGIN_H

#include "train/resolved_run.h"

/* The hash of a run's first weights is the sum of this over its tensors, in the state's order. */
uint64_t origin_hash_tensor(const struct tensor *tensor, const float *values);
void origin_spell_hash(char text[HEADER_HASH_BYTES], uint64_t hash);

/* Fills in the run_hash of a run that begins. Its length has no part in it, since a run that is
 * made longer is the one that was long from the start. */
void origin_hash_run(struct checkpoint_header *header, const struct resolved_run *resolved);

#endif
