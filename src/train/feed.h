/* A feed: a loader for this rank's slots, with buffers that the back end can copy from. */
#ifndef STINT_TRAIN_FEED_H
#define STINT_TRAIN_FEED_H

#include "train/engine.h"

struct feed {
    struct backend *backend;
    void *buffers;
    struct loader *loader;
    int *run_starts; /* as the loader's options have them */
};

/* Close the feed even if this fails. */
int feed_open(struct feed *feed, const struct engine *engine, int set, int64_t first_batch,
              int64_t end_batch, struct error *error);
void feed_close(struct feed *feed);

/* What a stint's steps train on: a feed for each task. */
struct supply {
    const struct task_schedule *task_schedule;
    struct feed feeds[MAX_TASKS];
    struct batch batches[MAX_TASKS]; /* the latest that each has given */
};

/* For the steps after `step`, up to `last_step`. Close the supply even if this fails. */
int supply_open(struct supply *supply, struct engine *engine, int64_t step, int64_t last_step,
                struct error *error);
void supply_close(struct supply *supply);

/* As the loader's, for the tasks that a step takes. Steps come in order. */
int supply_take(struct supply *supply, int64_t step, struct error *error);
void supply_give_back(struct supply *supply, int64_t step);

#endif
