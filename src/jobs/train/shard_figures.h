/* What each mode of train.shard would cost a rank, computed without a device and without allocating
 * the model. */
#ifndef STINT_JOBS_TRAIN_SHARD_FIGURES_H
#define STINT_JOBS_TRAIN_SHARD_FIGURES_H

#include "train/layout.h"

enum {
    SHARD_FIGURES_MAX_GPUS = 1024
};

/* In bytes, for the rank that has the most. */
struct shard_figures {
    size_t memory;   /* with one worker, and without the libraries' workspaces */
    size_t received; /* in a step; with tasks, in one that takes one */
};

struct shard_figures shard_figures(const struct resolved_run *resolved, enum shard_mode mode,
                                   int ranks);

/* How few GPUs with so much memory would do: up to 8, or a multiple of that. 0 if even
 * SHARD_FIGURES_MAX_GPUS would not. */
int shard_figures_fewest_gpus(const struct resolved_run *resolved, enum shard_mode mode,
                              double gpu_bytes);

#endif
