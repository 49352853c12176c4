/* What Slurm says about the job that this process is in, and the request to requeue it. Both go
 * through scontrol, so that stint links none of Slurm's libraries, which change with each release.
 * A `deadline` is on clock_seconds(). */
#ifndef STINT_CLUSTER_SLURM_H
#define STINT_CLUSTER_SLURM_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Dates are seconds since 1970 on the controller's clock, and 0 where there is none. */
struct slurm_job {
    bool running;     /* if not, it is being ended, and Slurm does not say outright why */
    bool ended;       /* and its processes are gone */
    bool timed_out;   /* it has reached its time limit */
    bool requeueable; /* a batch job that was submitted with --requeue */
    int restarts;
    int64_t submit_date;
    int64_t start_date;
    int64_t end_date;
    int64_t preempt_date;
    int64_t grace_seconds; /* its partition's; asked for only if it is preempted and not running */
    char partition[128];
};

/* The name of the cluster, or NULL if no Slurm has started this process. */
const char *slurm_cluster(void);

int slurm_describe(struct slurm_job *job, double deadline, struct error *error);

/* True only if Slurm says of another job that the stint after so many restarts is over. */
bool slurm_stint_has_ended(const char *id, int restarts, double deadline);

/* This job's batch script, to free; NULL if it has none, or none that Slurm gives whole. */
char *slurm_script(double deadline);

/* With `only_if_running`, Slurm leaves a job alone that has ended meanwhile, and still reports
 * success. Without it, Slurm would bring back even a cancelled job. */
int slurm_requeue(bool only_if_running, double deadline, struct error *error);

/* Reads the output of 'scontrol show job', with dates as numbers. `name` is the job's, or NULL. */
int slurm_parse_job(struct slurm_job *job, const char *text, const char *name, struct error *error);

#endif
