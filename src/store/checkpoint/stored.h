/* The tensors of a run's vectors, as a checkpoint's datasets. */
#ifndef STINT_STORE_CHECKPOINT_STORED_H
#define STINT_STORE_CHECKPOINT_STORED_H

#include "base/h5_outline.h"
#include "store/checkpoint/arrays.h"

#define CHECKPOINT_FORMAT "stint-checkpoint"

/* A checkpoint has the earliest version that can hold it. */
#define CHECKPOINT_VERSION_PLAIN 2
#define CHECKPOINT_VERSION_WITH_GRAPH 3
#define CHECKPOINT_VERSION_IN_PARTS 4
#define CHECKPOINT_VERSION CHECKPOINT_VERSION_IN_PARTS

struct stored_tensor {
    char name[2 * NAME_BYTES];
    struct h5_shape shape;
    const struct tensor *tensor;
    int vector;    /* a checkpoint_vector, or a later moment */
    float *values; /* its own, in the state's order; NULL if they are elsewhere */
};

struct stored_list {
    struct stored_tensor *items;
    size_t count;
    size_t capacity;
};

/* The caller frees the items, even after a failure. */
int stored_list(struct stored_list *list, const struct checkpoint_arrays *arrays,
                struct error *error);

/* In floats. */
size_t stored_largest_tensor(const struct model *model);

/* The floats that PyTorch and the state have in another order: one filter's, or 0 if none. */
static inline size_t stored_filter_floats(const struct tensor *tensor)
{
    return tensor->places == 1 || tensor->channels == 1
               ? 0
               : (size_t)tensor->places * (size_t)tensor->channels;
}

/* These reorder `count` values of a tensor in place, which are whole filters. `filter` is room for
 * one. */
void stored_to_pytorch(const struct tensor *tensor, float *values, size_t count, float *filter);
void stored_to_state(const struct tensor *tensor, float *values, size_t count, float *filter);

#endif
