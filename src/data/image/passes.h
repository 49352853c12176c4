/* The two inner loops of resampling, for each element type and instruction set. Those for bytes
 * work in integers, so every instruction set gives the same bits. */
#ifndef STINT_DATA_IMAGE_PASSES_H
#define STINT_DATA_IMAGE_PASSES_H

#include "data/image/filter.h"

enum {
    PASS_ROWS = 4,  /* in a strip */
    PASS_SLACK = 32 /* bytes after a strip's row that a pass may read or overwrite */
};

/* PASS_ROWS rows. */
struct strip {
    uint8_t *first;
    size_t stride;
};

struct passes {
    /* Makes row `output` of the filter, of `values` elements, from the rows of `source`. */
    void (*down)(const struct filter *filter, int output, const uint8_t *source, size_t stride,
                 size_t values, void *row);

    /* Filters each row of a strip. Those of `source` have room for `taps` pixels from any reach. */
    void (*across)(const struct filter *filter, int channels, struct strip source,
                   struct strip result);
};

extern const struct passes passes_floats;
extern const struct passes passes_bytes;

/* The same as passes_bytes, or NULL if this processor or the number of channels rules it out. */
const struct passes *passes_bytes_avx2(int channels);

#endif
