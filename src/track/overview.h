/* A run at a glance: its state and stints, what follows from them, and its latest scores.
 * docs/watching.md lists the fields. */
#ifndef STINT_TRACK_OVERVIEW_H
#define STINT_TRACK_OVERVIEW_H

#include "base/json.h"
#include "store/folder.h"
#include "store/metrics.h"

/* What `stint status --json` prints of one run. The caller releases it. */
json_t *overview_read(const struct folder *folder, struct error *error);

/* The run's metrics as they are now: none if it has no file yet. */
struct metrics *overview_metrics(const struct folder *folder, struct error *error);

/* For the stint that holds the folder, and has ended the run. */
int overview_write_summary(const struct folder *folder, struct error *error);

#endif
