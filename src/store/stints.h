/* The record of a run's stints, RUN/stints.json, and the state that it and the folder imply. */
#ifndef STINT_STORE_STINTS_H
#define STINT_STORE_STINTS_H

#include "base/json.h"
#include "store/folder.h"

/* A running stint brings its record up to date this often. */
#define STINTS_HEARTBEAT_SECONDS 10

struct stint_start {
    const char *job; /* "" outside Slurm */
    const struct cluster *cluster;
    int threads;
    const char *device;
    const char *processor;
    int64_t step; /* that the run stands at */
    int64_t steps;
    const char *parent; /* the checkpoint that this stint branches the run off, or NULL */
};

/* Before claiming the folder: if mpirun's ranks hold it, gives them the few seconds that they take
 * to end after a kill of their launcher. */
void stints_await_orphans(const struct folder *folder);

/* Reads the record of a claimed folder, adds a stint, and writes it. The caller releases it with
 * json_decref(). */
json_t *stints_begin(const struct folder *folder, const struct stint_start *start,
                     struct error *error);

struct stint_progress {
    int64_t step;
    double data_wait; /* seconds, over the stint */
};

/* Brings the last stint up to date, and writes the record. `ended` is NULL while it runs; after
 * that it says why, and `status` is its exit status. */
int stints_update(const struct folder *folder, json_t *record, struct stint_progress progress,
                  const char *ended, enum stint_status status, struct error *error);

/* For a run whose last checkpoint is its final one, though a kill may have kept that from the
 * record. */
int stints_confirm_finished(const struct folder *folder, int64_t steps, struct error *error);

/* What `stint status --json` prints. The caller releases it. */
json_t *stints_status(const struct folder *folder, struct error *error);

#endif
