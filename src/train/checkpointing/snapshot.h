/* A snapshot: a run's state in host memory, on its way between the engine and a checkpoint. */
#ifndef STINT_TRAIN_CHECKPOINTING_SNAPSHOT_H
#define STINT_TRAIN_CHECKPOINTING_SNAPSHOT_H

#include "store/checkpoint/checkpoint.h"
#include "train/engine.h"

/* Its state and moments are as large as the engine's state and optimizer space, so that they can be
 * traded for them. They are zero, and take no memory until used. Release it even after a failure.
 */
int snapshot_allocate(struct checkpoint_arrays *arrays, const struct resolved_run *resolved,
                      struct error *error);
void snapshot_release(struct checkpoint_arrays *arrays);

/* The arrays that lie in a state and an optimizer space. */
struct checkpoint_arrays snapshot_in(const struct resolved_run *resolved, float *state,
                                     float *optimizer);

/* All that a checkpoint of the run has, and none of it in memory. */
struct checkpoint_arrays snapshot_elsewhere(const struct resolved_run *resolved);

/* The engine's own, in device memory. If it is sharded, they hold only its slices. */
struct checkpoint_arrays snapshot_of_engine(const struct engine *engine);

/* One of the vectors among arrays that are laid out as the engine's are; NULL if they lack it. */
float *snapshot_vector(const struct engine *engine, const struct checkpoint_arrays *arrays,
                       int vector);

/* Begins a copy on the main stream or, on the host, carries it out. */
void snapshot_copy_out(struct backend *backend, void *host, const void *device, size_t bytes);

/* Refuses a tensor that shows that the training has diverged by that step. */
int snapshot_check_finite(const struct model *model, const struct tensor *tensor,
                          const float *values, int64_t step, struct error *error);

/* Gives each task's data the statistics that a checkpoint has recorded. */
int snapshot_get_data(const struct extras *extras, const struct resolved_run *resolved,
                      struct error *error);

#endif
