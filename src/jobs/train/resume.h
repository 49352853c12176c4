/* Whether a run that has a checkpoint may go on under a resolved run. */
#ifndef STINT_JOBS_TRAIN_RESUME_H
#define STINT_JOBS_TRAIN_RESUME_H

#include "store/metrics/metrics.h"
#include "store/run/folder.h"
#include "train/resolved_run.h"

/* Those who fill one expect it zeroed or filled before. Release it even after a failure. */
struct resumption {
    bool keeps_arrays; /* set by the caller; without it, the tensors are only verified */
    bool found;        /* false for a new run, and the rest is then zero */
    bool branched;     /* the checkpoint is another run's */
    struct path path;
    struct checkpoint_header header;
    struct checkpoint_target loaded; /* its contents, for training_load() */
};

void resume_release(struct resumption *resumption);

/* Finds the run's checkpoint, and refuses a config or data that has changed since. If the run has
 * none, it leaves the resumption as it is, and refuses to start over where work would be lost. In a
 * claimed folder it also rebuilds best checkpoints that are lost. */
int resume_find(struct resumption *resumption, const struct folder *folder,
                const struct resolved_run *resolved, struct error *error);

/* For a run without a checkpoint of its own: starts it from another run's, whose config may differ.
 */
int resume_branch(struct resumption *resumption, const char *parent,
                  const struct resolved_run *resolved, struct error *error);

/* Whether nothing is left to do. */
bool resume_is_finished(const struct resumption *resumption, const struct resolved_run *resolved);

/* The run's own metrics, as they were at its checkpoint. */
struct metrics *resume_metrics(const struct resumption *resumption, const struct folder *folder,
                               struct error *error);

#endif
