/* How one rank carries out a resolved run: its slots, its workers, and the device memory that they
 * take. None of this touches the numbers. */
#ifndef STINT_TRAIN_LAYOUT_H
#define STINT_TRAIN_LAYOUT_H

#include "data/load/loader.h"
#include "train/exchange/exchange.h"
#include "train/resolved_run.h"

struct layout {
    enum shard_mode shard; /* the same on all ranks */
    struct exchange_options exchange;
    struct span slots; /* this rank's, in the batch */
    int tree_slots;    /* and the same as exchange_tree() has them */
    struct span tree_range;
    int workers;
    int round_workers;   /* of a sharded rank that has the most; the same on all */
    bool keeps_whole;    /* the caller's wish, under SHARD_OPTIMIZER: all weights between steps */
    size_t state_floats; /* that this rank holds */
    size_t kept_floats;  /* of the optimizer's space, as the update has them */
    size_t gathered_floats;    /* of the window of weights */
    size_t round_floats;       /* that pass through it in a round of training */
    size_t window_floats;      /* a worker's, for the results of a sharded slot */
    size_t result_floats;      /* padded to a whole number of granules */
    struct batch_layout batch; /* of the first task; in a task's engine, its own */
    size_t scratch_bytes;      /* of a worker, which serves every task */
    size_t bytes;              /* all of it but the back end's own */
};

/* For a sharded rank, `bytes` is LAYOUT_UNKNOWN if the host lacks the memory to plan. */
struct layout layout_plan(const struct resolved_run *resolved, const struct cluster *cluster,
                          enum shard_mode shard, int max_workers, size_t bucket_bytes);

#define LAYOUT_UNKNOWN (SIZE_MAX / 4)

/* At most what the back end takes for the programs of all tasks. */
size_t layout_program_bytes(const struct layout *layout, const struct resolved_run *resolved,
                            struct backend *backend);

/* The shard modes that train.shard leaves open. */
struct span layout_modes(const struct resolved_run *resolved, const struct cluster *cluster);

/* In the first of those modes that fits, with as many workers as are of use and fit. If none does,
 * the error gives the bytes needed and a micro_batch that would fit. */
int layout_fit(struct layout *layout, const struct resolved_run *resolved, struct backend *backend,
               struct error *error);

/* The same for one mode, and without the error. */
bool layout_fits(struct layout *layout, const struct resolved_run *resolved,
                 struct backend *backend, enum shard_mode shard);

/* Collective. If any rank's layout is sharded, all take the furthest mode and the fewest workers.
 */
struct layout layout_agree(const struct layout *layout, const struct resolved_run *resolved,
                           const struct backend *backend);

/* This rank's part of one task's batch. */
struct batch_layout layout_batch(const struct layout *layout, const struct resolved_run *task);

/* How many result vectors a worker needs, for the partial sums of its slots. */
int layout_worker_vectors(const struct layout *layout, int worker);

/* How many the rank has in all, and the room that one takes. A sharded rank's have its ranges. */
size_t layout_vectors(const struct layout *layout);

static inline size_t layout_vector_bytes(const struct layout *layout)
{
    return ROUND_UP(layout->result_floats * sizeof(float), OP_ALIGNMENT);
}

#endif
