/* Every rank holds the same weights, unless its memory or processor is at fault. */
#ifndef STINT_TRAIN_REPLICAS_H
#define STINT_TRAIN_REPLICAS_H

#include "train/engine.h"

struct replica {
    uint64_t hash;
    char host[sizeof((struct cluster){0}.host)];
};

/* Collective, with one outcome. Returns one for each rank, to be freed, unless any has a
 * `result` below 0. If it `defers`, rank 0 leaves its own hash
 * for replicas_compare(), which takes it from a copy while training goes on. */
struct replica *replicas_gather(const struct engine *engine, bool defers, int result,
                                struct error *error);

/* `state` is rank 0's, or NULL if it has not deferred. The error names the ranks that differ from
 * most others. */
int replicas_compare(struct replica *replicas, int count, const struct model *model,
                     const float *state, struct error *error);

#endif
