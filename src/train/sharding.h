/* Sharding: which floats of a run's vectors this rank holds, and where they lie in its memory.
 *
 * The state is cut into buckets of neighbouring whole tensors, and each bucket into a slice for
 * each part of the exchange's route. A cut lies between tensors, or between two of the optimizer's
 * pieces. A rank holds its slice of every bucket, end to end and in order, and no other rank holds
 * any of those floats. Some ranks may hold nothing. Under SHARD_NONE, every rank holds all.
 *
 * The same ranges serve every vector. A rank's state and its moving average each have
 * sharding_local(state_count) floats, and each of its moments sharding_local(trained_end). That is
 * so under SHARD_OPTIMIZER too, whose whole copy of the weights is only a cache. */
#ifndef STINT_TRAIN_SHARDING_H
#define STINT_TRAIN_SHARDING_H

#include "cluster/cluster.h"
#include "model/model.h"

/* In the order in which train.shard=auto tries them. */
enum shard_mode {
    SHARD_NONE,
    SHARD_OPTIMIZER,
    SHARD_ALL,
    SHARD_MODES
};

extern const char *const shard_mode_names[SHARD_MODES];

/* The floats from `first` on in a whole vector, which lie from `local` on in this rank's. */
struct held_range {
    size_t first;
    size_t count; /* may be 0 */
    size_t local;
};

struct sharding {
    enum shard_mode mode;
    int parts;
    int part; /* this rank's, or NONE */
    size_t bucket_count;
    size_t *cuts;              /* see sharding_cuts() */
    struct held_range *ranges; /* one for each bucket */
};

/* Release it even if this fails. */
int sharding_plan(struct sharding *sharding, enum shard_mode mode, const struct model *model,
                  const struct cluster *cluster, struct error *error);
void sharding_release(struct sharding *sharding);

/* Where each of a bucket's slices begins in the whole state, and then where the bucket ends. */
static inline const size_t *sharding_cuts(const struct sharding *sharding, size_t bucket)
{
    return sharding->cuts + bucket * (size_t)sharding->parts;
}

/* The bucket that has that offset; for the end of the state, the last. */
size_t sharding_bucket(const struct sharding *sharding, size_t offset);

/* How many of the floats before that offset this rank holds. */
size_t sharding_local(const struct sharding *sharding, size_t offset);

/* What this rank holds of `count` floats from `first`, which lie in one bucket, as a tensor does.
 */
struct held_range sharding_held(const struct sharding *sharding, size_t first, size_t count);

/* `values` are such floats, in host memory. Copies those that this rank holds into its vector. */
void sharding_keep(const struct sharding *sharding, size_t first, size_t count, const float *values,
                   float *local);

#endif
