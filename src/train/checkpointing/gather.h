/* Brings whole tensors from the ranks that hold their slices to the ranks that write them. */
#ifndef STINT_TRAIN_CHECKPOINTING_GATHER_H
#define STINT_TRAIN_CHECKPOINTING_GATHER_H

#include "store/checkpoint/stored.h"
#include "train/engine.h"

struct gathered_tensor {
    const struct stored_tensor *stored;
    int rank;      /* that gets it */
    float *values; /* on that rank, in host memory */
};

/* Collective, with one outcome, while no step is pending. All ranks pass the same tensors, and what
 * `result` they have had so far. */
int gather_tensors(const struct engine *engine, const struct gathered_tensor *tensors, size_t count,
                   int result, struct error *error);

#endif
