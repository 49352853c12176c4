/* Undoes the filters of a chunk without HDF5, so that threads can do it side by side. */
#ifndef STINT_DATA_READ_FILTER_H
#define STINT_DATA_READ_FILTER_H

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_FILTERS = 4,
    FILTER_SLACK = 1024 /* what filters may add to a chunk, beside an eighth of its size */
};

struct filters {
    int count;
    int ids[MAX_FILTERS]; /* HDF5's, in the order that they were applied in */
    size_t value_bytes;
};

/* Two buffers of `capacity` bytes, between which a chunk goes back and forth. */
struct filter_buffers {
    unsigned char *bytes;
    unsigned char *spare;
    size_t size; /* of what is in `bytes` */
    size_t capacity;
};

bool filter_is_known(int id);

/* Bit i of `skipped` says that filter i was not applied. False if the chunk is damaged. */
bool filter_undo(const struct filters *filters, unsigned skipped, struct filter_buffers *buffers);

/* Teaches HDF5 LZF, Blosc, LZ4 and Zstandard, for the datasets that it reads itself. Hold its
 * lock. */
void filter_register(void);

#endif
