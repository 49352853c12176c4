/* Whether a run may go on under a config that has changed. */
#ifndef STINT_JOBS_TRAIN_CONFIG_CHANGE_H
#define STINT_JOBS_TRAIN_CONFIG_CHANGE_H

#include "store/run/folder.h"
#include "train/resolved_run.h"

/* Refuses to continue from `step` a run that was trained under `before`, unless that gives what
 * this resolved run would have given from the start. */
int config_change_check(const struct resolved_run *resolved, const struct config *before,
                        int64_t step, struct error *error);

/* Adds to that refusal what to do instead, for the run whose newest checkpoint that is. */
void config_change_advise(const struct resolved_run *resolved, const struct config *before,
                          const struct folder *folder, const char *checkpoint, struct error *error);

#endif
