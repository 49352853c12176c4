/* What the ranks of a stint do together on the host.
 *
 * "Collective." marks what all ranks must call, in the same order, from the main thread. A rank
 * that is alone needs no MPI daemon. If MPI itself fails, it ends the stint on all ranks. */
#ifndef STINT_CLUSTER_CLUSTER_H
#define STINT_CLUSTER_CLUSTER_H

#include "base/error.h"
#include "base/text.h"
#include "cluster/ranks.h"

#include <stddef.h>
#include <stdint.h>

/* Collective. The part of cluster_join() that starts MPI, and finds each rank's node and CPUs. */
int cluster_meet(struct cluster *cluster, const struct launch *launch, struct error *error);

/* Collective. Returns once every rank has called it. */
void cluster_leave(struct cluster *cluster);

/* How long this process has spent in collectives and transfers, over all its runs. */
double cluster_waited_seconds(void);

/* One rank, whatever the environment says: for commands that do not train, and for tests. */
struct cluster cluster_alone(void);

/* Collective. Gives every rank one outcome: 0 if `result` is 0 everywhere, else -1 and the error of
 * the first rank that failed, with its rank and host unless that is rank 0, which speaks for all.
 */
int cluster_agree(const struct cluster *cluster, int result, struct error *error);

/* Collective. The bitwise or of all ranks' flags. */
unsigned cluster_any(const struct cluster *cluster, unsigned flags);

/* Collective. Replaces each value by the largest on any rank. */
void cluster_most(const struct cluster *cluster, double *values, size_t count);

/* Collective. From `root` to all. */
void cluster_broadcast(const struct cluster *cluster, int root, void *bytes, size_t size);

/* Collective. Rank 0 has `*size` bytes at `*bytes`; every other rank gets a copy, to free. */
int cluster_share(const struct cluster *cluster, void **bytes, size_t *size, struct error *error);

/* Collective. The same for `*count` items of that size. `array` is the address of their pointer. */
int cluster_share_array(const struct cluster *cluster, void *array, size_t *count, size_t size,
                        struct error *error);

/* Collective. The same for text, which may be NULL. */
int cluster_share_text(const struct cluster *cluster, char **text, struct error *error);

/* Collective. `parts` has `size` bytes for each rank, of which each fills its own and gets all. */
void cluster_gather(const struct cluster *cluster, void *parts, size_t size);

/* Collective. Sums in place, in an order that depends on the ranks. */
void cluster_sum_floats(const struct cluster *cluster, float *values, size_t count);

/* Collective. Sums whole numbers in place. Below 2^53 that is exact, whatever the order. */
void cluster_sum_counts(const struct cluster *cluster, double *counts, size_t count);

/* Carries out all the transfers at once. Those between two ranks pair up in order. */
void cluster_transfer(const struct cluster *cluster, const struct transfer *transfers,
                      size_t count);

/* The same in parts, for one set of transfers at a time. They move on only within these calls, and
 * are over once they have been ended, or a try returns true. Trying does not wait. */
void cluster_begin_transfer(const struct cluster *cluster, const struct transfer *transfers,
                            size_t count);
bool cluster_try_transfer(const struct cluster *cluster);
void cluster_end_transfer(const struct cluster *cluster);

#endif
