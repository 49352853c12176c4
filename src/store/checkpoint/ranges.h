/* Reads ranges of a checkpoint's vectors, on any rank and in bounded memory. */
#ifndef STINT_STORE_CHECKPOINT_RANGES_H
#define STINT_STORE_CHECKPOINT_RANGES_H

#include "store/checkpoint/checkpoint.h"

struct checkpoint_range {
    int vector;    /* a checkpoint_vector, or a later moment */
    size_t offset; /* in floats, as in the whole state */
    size_t count;
    float *values; /* in host memory; they get the state's order */
};

/* From one file or from parts, of any version. What lies in no tensor stays as it is. It verifies
 * no values, so one rank loads the checkpoint first, with these vectors `elsewhere`. `moment_names`
 * is as in checkpoint_arrays, or NULL. */
int checkpoint_read_ranges(const struct checkpoint_identity *verified, const struct model *model,
                           const char *const *moment_names, const struct checkpoint_range *ranges,
                           size_t count, struct error *error);

#endif
