/* How one rank carries out a resolved run: its slots, its workers, and the device memory that they
 * take. None of this touches the numbers. */
#ifndef STINT_TRAIN_LAYOUT_H
#define STINT_TRAIN_LAYOUT_H

#include "data/load/loader.h"
#include "train/exchange/exchange.h"
#include "train/resolved_run.h"
#include "train/sharding.h"

struct layout {
    enum shard_mode shard; /* the same on all ranks */
    struct exchange_options exchange;
    struct span slots; /* this rank's, in the batch */
    int tree_slots;    /* and the same as exchange_tree() has them */
    struct span tree_range;
    int workers;
    size_t result_floats;      /* padded to a whole number of granules */
    struct batch_layout batch; /* of the first task; in a task's engine, its own */
    size_t scratch_bytes;      /* of a worker, which serves every task */
    size_t bytes;              /* all of it but the back end's own */
};

struct layout layout_plan(const struct resolved_run *resolved, const struct cluster *cluster,
                          int max_workers, size_t bucket_bytes);

/* With as many workers as are of use and fit. If one does not, the error gives the bytes needed and
 * a micro_batch that would fit. */
int layout_fit(struct layout *layout, const struct resolved_run *resolved, struct backend *backend,
               struct error *error);

/* This rank's part of one task's batch. */
struct batch_layout layout_batch(const struct layout *layout, const struct resolved_run *task);

/* How many result vectors a worker needs, for the partial sums of its slots. */
int layout_worker_vectors(const struct layout *layout, int worker);

/* How many the rank has in all, and the room that one takes. */
size_t layout_vectors(const struct layout *layout);

static inline size_t layout_vector_bytes(const struct layout *layout)
{
    return ROUND_UP(layout->result_floats * sizeof(float), OP_ALIGNMENT);
}

#endif
