/* What the ranks settle before each batch, so that all stop, save or fail at the same place. */
#ifndef STINT_CLUSTER_CONSENSUS_H
#define STINT_CLUSTER_CONSENSUS_H

#include "cluster/cluster.h"

struct consensus {
    unsigned signals; /* a rank's flags; those of the rank with the weightiest */
    bool stop;        /* on request */
    bool finish;
    bool checkpoint_due;
    bool saved;       /* all that was saved is durable */
    bool writing;     /* parts of a checkpoint are still being written */
    double data_wait; /* seconds; the longest */
};

/* Collective, in one small message. Takes what this rank knows, adds its signals, and leaves the
 * largest of each field over all ranks. Fails on all ranks, as cluster_agree() does, if any has a
 * `result` below 0. */
int consensus_reach(const struct cluster *cluster, struct consensus *consensus, int result,
                    struct error *error);

#endif
