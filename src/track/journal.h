/* Keeps the records of a stint up to date: the run's own, and the Slurm job's. Training goes on if
 * they cannot be written. */
#ifndef STINT_TRACK_JOURNAL_H
#define STINT_TRACK_JOURNAL_H

#include "cluster/job.h"
#include "store/stints.h"
#include "train/event.h"

struct journal {
    const struct folder *folder;
    const struct job *job;
    json_t *record; /* from stints_begin(); the caller's */
    double written_at;
    bool warned;
};

/* A listener whose context is a journal. */
enum heard journal_hear(void *context, const struct event *event, struct error *error);

#endif
