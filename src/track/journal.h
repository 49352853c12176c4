/* Keeps the records of a stint up to date: the run's own, the Slurm job's, the stream `system` and
 * at last the run's summary. A thread of its own writes the files and reads the sensors, so no step
 * waits for either. Once it has begun, training goes on if they cannot be written. */
#ifndef STINT_TRACK_JOURNAL_H
#define STINT_TRACK_JOURNAL_H

#include "cluster/job.h"
#include "train/training.h"

struct journal;

/* Collective, with one outcome. Enters the stint in its run's record. Only rank 0 gets a journal,
 * which the training and the job outlive. `parent` is the checkpoint that the stint branches the
 * run off, or NULL. */
int journal_open(struct journal **journal, const struct training *training, const struct job *job,
                 const char *parent, struct error *error);
void journal_close(struct journal *journal);

/* A listener whose context is a journal. When it has heard the end, all its files are written. */
enum heard journal_hear(void *context, const struct event *event, struct error *error);

/* For a run whose last checkpoint, at `step`, is its final one: writes what a kill or a fault has
 * kept from its records. */
int journal_confirm_finished(const struct folder *folder, int64_t step, int64_t steps,
                             struct error *error);

#endif
