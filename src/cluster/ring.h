/* A ring of TCP connections, from each rank to the next, that works while MPI is stuck. Private to
 * src/cluster/. */
#ifndef STINT_CLUSTER_RING_H
#define STINT_CLUSTER_RING_H

#include "cluster/cluster.h"

struct ring {
    int from; /* sockets */
    int to;
    int previous_rank;
    char previous_host[256];
};

/* Collective, with one outcome. A rank listens only until its neighbour has called, and only on
 * loopback if they share a machine. */
int ring_form(struct ring *ring, const struct cluster *cluster, struct error *error);

#endif
