/* model.weights: what a new run starts from, in place of random weights. */
#ifndef STINT_JOBS_WEIGHTS_WEIGHTS_H
#define STINT_JOBS_WEIGHTS_WEIGHTS_H

#include "store/weights/matched.h"
#include "train/resolved_run.h"

extern const struct config_key weights_keys[];

/* On rank 0, for a run without a checkpoint. Sets `*weights`, which the caller
 * destroys, and gives the data any statistics that come with the weights. Does nothing if the
 * config names no weights. */
int weights_load(struct matched_weights **weights, const struct resolved_run *resolved,
                 struct error *error);

/* The weights_hash of a run of this resolved run that starts from the weights at `path`. */
int weights_hash(char hash[HEADER_HASH_BYTES], const char *path,
                 const struct resolved_run *resolved, struct error *error);

#endif
