/* What writing and reading a checkpoint share. Private to src/store/. */
#ifndef STINT_STORE_CHECKPOINT_PARTS_H
#define STINT_STORE_CHECKPOINT_PARTS_H

#include "store/checkpoint.h"

#define CHECKPOINT_FORMAT "stint-checkpoint"
#define CHECKPOINT_VERSION 1

/* A tensor of one of the vectors, as a dataset. */
struct part {
    char name[2 * NAME_BYTES];
    struct h5_shape shape;
    const struct tensor *tensor;
    float *vector;
};

struct parts {
    struct part *items;
    size_t count;
    size_t capacity;
};

/* The caller frees the items, even after a failure. */
int parts_list(struct parts *parts, const struct checkpoint_arrays *arrays, struct error *error);

/* Its values in the vector, if they have PyTorch's order there; else NULL. */
static inline float *part_in_place(const struct part *part)
{
    const struct tensor *tensor = part->tensor;

    return tensor->places == 1 || tensor->channels == 1 ? part->vector + tensor->offset : NULL;
}

#endif
