/* Where a checkpoint's tensors are in host memory. */
#ifndef STINT_STORE_CHECKPOINT_ARRAYS_H
#define STINT_STORE_CHECKPOINT_ARRAYS_H

#include "model/model.h"

/* Each is laid out like the state. */
enum checkpoint_vector {
    CHECKPOINT_STATE,
    CHECKPOINT_AVERAGE,
    CHECKPOINT_MOMENTS /* the first of them */
};

/* A vector that is NULL is left out, unless it is `elsewhere`. */
struct checkpoint_arrays {
    const struct model *model; /* NULL for no tensors at all */
    float *state;
    float *average; /* like the state */

    /* The optimizer's: a vector like the trained part of the state for each name, up to a NULL. */
    const char *const *moment_names;
    float *moments;

    /* 1 << vector, for each kind that the checkpoint must have although it is not in memory here.
     * Loading verifies those and checks their shapes, and keeps nothing of them. */
    unsigned elsewhere;
};

#endif
