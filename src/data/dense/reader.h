/* Reads regions of the samples of a set with axes, as floats. Only the chunks that a region touches
 * are read. Any number of threads may share a reader. */
#ifndef STINT_DATA_DENSE_READER_H
#define STINT_DATA_DENSE_READER_H

#include "data/dense/index.h"
#include "data/read/cache.h"

struct dense_reader {
    const struct dense_index *index;
    int64_t patch_places;
    struct cache *cache; /* of unpacked chunks */
    size_t budget;
};

/* While nothing is being read. The cache has room for one sample's chunks whatever the budget,
 * within data.cache. */
int dense_reader_plan(struct dense_reader *reader, size_t budget, struct error *error);

/* The most that the cached chunks of one sample take, and the most samples that share one. */
size_t dense_reader_sample_bytes(const struct dense_reader *reader, int64_t *sharing);

/* The region lies within the sample. What is missing reads as NaN. */
int dense_read_region(const struct dense_reader *reader, int64_t sample, enum data_side side,
                      const struct region *region, float *values, struct error *error);

/* Returns 0 to go on, 1 to end the walk, or -1. */
typedef int dense_visitor(void *context, const struct region *region, float *values,
                          struct error *error);

/* Samples of up to this many values are one piece. */
#define DENSE_PIECE_VALUES (1 << 18)

/* Visits all of one side of a sample, in pieces that follow its chunks. */
int dense_walk(const struct dense_reader *reader, int64_t sample, enum data_side side,
               dense_visitor *visit, void *context, struct error *error);

#endif
