/* A rank's route through the exchange: with whom it trades, and which part of a bucket.
 *
 * Up to ROUTE_MOST_FAN ranks trade in one leg, all with all. More would send too many small
 * messages, so they go in several legs: neighbours first, then like-numbered members of
 * neighbouring groups, each time on a smaller part. Where the ranks cannot be factored so, the
 * first few pair up in a leg of their own, and one of each pair stands for both. */
#ifndef STINT_TRAIN_ROUTE_H
#define STINT_TRAIN_ROUTE_H

#include "train/tree.h"

enum {
    ROUTE_MOST_FAN = 32,
    ROUTE_MOST_LEGS = 9
};

struct member {
    int rank;
    struct span slots; /* whose subtrees it holds before the leg */
    struct span part;  /* of the bucket, in the route's parts, that it goes on with */
};

/* On the way out, each member sends each other one that one's part of all its subtrees. On the way
 * back, it sends them its own part of the total. */
struct leg {
    int size;
    int self;
    struct member members[ROUTE_MOST_FAN];
};

struct route {
    int parts;
    int leg_count; /* the same on all ranks, some of which may be alone in a leg */
    struct leg legs[ROUTE_MOST_LEGS];
};

/* Into how many equal parts a bucket is cut. */
int route_parts(int ranks);

struct route route_plan(int slots, int ranks, int rank);

#endif
