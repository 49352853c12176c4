/* A feed: a loader for this rank's slots, with buffers that the back end can copy from. */
#ifndef STINT_TRAIN_FEED_H
#define STINT_TRAIN_FEED_H

#include "train/engine.h"

struct feed {
    struct backend *backend;
    void *buffers;
    struct loader *loader;
};

/* Close the feed even if this fails. */
int feed_open(struct feed *feed, const struct engine *engine, enum split split, int64_t first_batch,
              int64_t end_batch, struct error *error);
void feed_close(struct feed *feed);

#endif
