/* Who started this process, as its environment tells, before any call to MPI. */
#ifndef STINT_CLUSTER_LAUNCH_H
#define STINT_CLUSTER_LAUNCH_H

#include "base/error.h"

#include <stdbool.h>

enum launcher {
    LAUNCHER_NONE,
    LAUNCHER_SRUN,
    LAUNCHER_MPIRUN
};

struct launch {
    enum launcher launcher;
    int rank;
    int size;
    int local_rank;
    bool on_one_node;   /* a launcher says so of all the ranks */
    const char *plugin; /* through which srun's ranks find each other, as its --mpi names it */
    int job_tasks;      /* tasks or nodes of the Slurm job, whichever are more; 0 outside one */
    int cpus;           /* granted to this rank by Slurm or OMP_NUM_THREADS; 0 if neither says */
};

struct launch launch_detect(void);

/* The libraries for fabrics take a while to load, and to find that there is none. Tells an MPI that
 * starts after this to do without them, if all ranks are on a node that has no fabric and the user
 * has not chosen. */
void launch_skip_fabrics(bool on_one_node);

/* "srun", "mpirun" or "none". */
const char *launch_name(enum launcher launcher);

/* The best value for srun's --mpi that this build's MPI can start under, among those in `offered`,
 * which is what 'srun --mpi=list' prints. NULL if there is none. */
const char *launch_choose_plugin(const char *offered);

/* Ends the message about ranks that cannot find each other with what to do. */
void launch_append_remedy(const struct launch *launch, struct error *error);

/* Refuses a launch that would hang, or train several runs that each think they are alone.
 * `alone_on_purpose` allows one process in a job of several tasks. */
int launch_check(const struct launch *launch, bool alone_on_purpose, struct error *error);

#endif
