/* Starts several ranks on this machine, where no launcher did. */
#ifndef STINT_CLUSTER_SPAWN_H
#define STINT_CLUSTER_SPAWN_H

#include "base/error.h"

/* Runs this program with the arguments that this process got, on `ranks` ranks under mpirun, and
 * returns their exit status, or -1. They see each signal that this process catches. */
int spawn_ranks(int ranks, struct error *error);

#endif
