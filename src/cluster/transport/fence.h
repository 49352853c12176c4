/* A barrier that needs no message of MPI's.
 *
 * MPI_Init() ends with a PMIx fence that carries no data, which Slurm 22.05 lets each node pass at
 * once. A quick rank's first message may then reach one that is still starting, and crash it. A
 * fence that carries data takes another route through Slurm, and holds. */
#ifndef STINT_CLUSTER_TRANSPORT_FENCE_H
#define STINT_CLUSTER_TRANSPORT_FENCE_H

/* Collective. Goes through the PMIx library that MPI has loaded, if it has loaded one. */
void fence_pass(void);

#endif
