/* The exchange: how the ranks' partial sums become the same total on all of them. One piece of code
 * serves every transport.
 *
 * The result vector is cut into buckets, and each bucket into a slice for each rank. A rank sums
 * the whole subtrees within its slots, and sends each other rank its slice of those sums. It
 * finishes the tree for its own slice, and all gather the slices; many ranks, and those on several
 * nodes, do so in stages, as train/exchange/route.h says. Without train.exact, each rank sums its
 * slots in a tree of its own, and the transport's all-reduce does the rest.
 * train/exchange/shm_exchange.h takes its place where ranks share memory.
 *
 * Sharded ranks keep their slices, and gather weights instead. They take a batch in rounds of
 * neighbouring slots and exchange after each, so that a rank has the tree's stack of partial sums
 * for its own slices only. */
#ifndef STINT_TRAIN_EXCHANGE_EXCHANGE_H
#define STINT_TRAIN_EXCHANGE_EXCHANGE_H

#include "train/exchange/tree.h"

/* Floats of the result vector. The count is a multiple of exchange_granule(). */
struct bucket {
    size_t offset;
    size_t count;
};

struct exchange_options {
    const struct cluster *cluster;
    int slots;
    bool exact;
    size_t largest_bucket; /* in floats; if slices are uneven, as though all were the largest */
    int round_slots;       /* of all ranks together, if they are sharded; else 0 */
};

struct exchange;

size_t exchange_granule(const struct cluster *cluster);

/* The size of the tree that this rank's terms belong to, and its own slots in that tree. */
int exchange_tree(const struct exchange_options *options, struct span *own);

/* Of device memory, for what other ranks send. */
size_t exchange_inbox_bytes(const struct exchange_options *options);

/* How many times the size of a result the partial sums have that this rank receives in a step. */
double exchange_incoming_share(const struct exchange_options *options);

struct exchange *exchange_create(struct backend *backend, const struct exchange_options *options,
                                 struct error *error);
void exchange_destroy(struct exchange *exchange);

/* Collective. `terms` are subtrees that make up this rank's slots, in order, and are overwritten.
 * Queues on the main stream what leaves the bucket's total in `total`, which is the first term's
 * vector if there is one. */
void exchange_bucket(struct exchange *exchange, const struct term *terms, int term_count,
                     struct bucket bucket, float *total);

/* The rest is for sharded ranks. */
int exchange_rounds(const struct exchange_options *options);

/* This rank's. All rounds together give it as many as route_slots() does. */
struct span exchange_round_slots(const struct exchange_options *options, int round);

/* How many vectors the stack of partial sums has. */
int exchange_stack_depth(const struct exchange_options *options);

/* Collective. `terms` are a bucket of this rank's slots in that round, in order, and are
 * overwritten. `cuts` has where each of the route's parts begins, and then the end, from any
 * origin. Queues on the main stream what adds the round to this rank's slice, which is at `offset`
 * in each vector of the stack. After the last round, the first of them has its total. */
void exchange_scatter(struct exchange *exchange, int round, const struct term *terms,
                      int term_count, const size_t *cuts, float *const *stack, size_t offset);

/* Collective. Queues on the main stream what completes a bucket, of which each has its slice. */
void exchange_gather(struct exchange *exchange, const size_t *cuts, float *bucket);

#endif
