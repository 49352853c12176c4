/* What a branch takes from its parent, besides the state and the checkpoint header. */
#ifndef STINT_JOBS_TRAIN_BRANCH_H
#define STINT_JOBS_TRAIN_BRANCH_H

#include "store/checkpoint/extras.h"
#include "store/run/folder.h"
#include "train/resolved_run.h"

/* For the parent's checkpoint at `path`, which fits the resolved run and holds that config. Refuses
 * keys that the parent's statistics would overrule, and keys or tokens that would give its weights
 * another meaning. Leaves in its extras those that are inherited. */
int branch_inherit(struct extras *extras, const char *path,
                   const struct checkpoint_summary *summary, const struct resolved_run *resolved,
                   struct error *error);

/* For a run without a checkpoint, and a stint without a parent: refuses to start a branch anew. */
int branch_check_orphan(const struct folder *folder, struct error *error);

#endif
