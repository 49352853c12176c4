/* The Slurm job that this process belongs to, and the record that `stint train` leaves under the
 * job's id for `stint requeue` and for the job's next stint. Only rank 0 keeps the record. */
#ifndef STINT_CLUSTER_JOB_H
#define STINT_CLUSTER_JOB_H

#include "base/file.h"

#include <stdint.h>

struct job {
    char id[48];         /* "123", or "120_3" for an array task; "" outside Slurm */
    int restarts;        /* how often it has been requeued */
    const char *command; /* tells apart several `stint train` in one script; the caller's */
};

/* From the environment. `command` is the config and the overrides as they were typed. */
struct job job_detect(const char *command);

/* True if this job was requeued, and this command had by then opened a run, whose folder it gives.
 */
bool job_find_run(const struct job *job, struct path *folder);

/* These do nothing outside Slurm, and warn if they cannot write. `folder` is absolute, and `step`
 * is that of the run's newest checkpoint. */
void job_note_start(const struct job *job, const char *folder, int64_t step);
void job_note_checkpoint(const struct job *job, int64_t step);

/* Comes for every end that stint sees, even one before job_note_start(). */
void job_note_end(const struct job *job, enum stint_status status);

/* What all the records of a job say together. Stints are numbered by their `restarts`. */
struct job_history {
    int fruitful_stint; /* the last that moved a run's checkpoint forward; -1 if none has */
    bool recorded;      /* the present stint left a record; the rest is about its newest */
    struct path run;    /* "" if none was opened */
    int64_t step;       /* of the run's furthest checkpoint that it knows of */
    int status;         /* as given to job_note_end(); -1 if that never came */
    int64_t term_date;  /* see signals_term_date() */
};

/* `start_date` is when the present stint began. In a job's first stint, older records are those of
 * another job that had its id, and are removed. */
struct job_history job_read_history(const struct job *job, int64_t start_date);

/* Removes the records of the commands that the present stint has run. */
void job_forget(const struct job *job);

#endif
