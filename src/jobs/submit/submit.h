/* Submits a run, or the runs of a sweep, as a Slurm job whose configs are fixed from then on. */
#ifndef STINT_JOBS_SUBMIT_SUBMIT_H
#define STINT_JOBS_SUBMIT_SUBMIT_H

#include "cluster/slurm/sbatch.h"
#include "jobs/request/request.h"

struct submit_options {
    struct sbatch_flags flags;
    bool folds;
    const char *parent;     /* the checkpoint or run that new runs branch off, or NULL */
    const char *stop_after; /* as `stint train` takes it, or NULL */
};

struct submit_outcome {
    struct path folder; /* the run's, or the parent of a sweep's */
    bool is_array;
    int runs; /* that the job trains; 0 if all have finished, and sbatch was then not started */
    struct sbatch sbatch;
};

/* Checks every run before it writes anything, and leaves nothing if no job comes of it. If it
 * succeeds with any runs, the caller ends with sbatch_finish(). */
int submit_job(struct submit_outcome *outcome, const struct request *request,
               const struct submit_options *options, struct error *error);

#endif
