/* The moments of one sample, from pieces in any order. Their bits do not depend on the pieces, and
 * so not on how the sample is stored. */
#ifndef STINT_DATA_DENSE_SUMS_H
#define STINT_DATA_DENSE_SUMS_H

#include "base/error.h"
#include "data/moments.h"

#include <stdint.h>

struct sample_sums {
    int channels;
    struct moments *moments;  /* for each channel, once they are finished */
    struct exact_sums *exact; /* NULL for a small sample, which must come in one piece */
};

/* Release the sums even if this fails. */
int sample_sums_begin(struct sample_sums *sums, int64_t places, int channels, struct error *error);
void sample_sums_release(struct sample_sums *sums);

/* What is not finite is left out. */
void sample_sums_add(struct sample_sums *sums, const float *values, int64_t places);
void sample_sums_finish(struct sample_sums *sums);

#endif
