/* Hashes the datasets of a checkpoint: names, shapes and values, in any order. */
#ifndef STINT_STORE_CHECKPOINT_CHECKSUM_H
#define STINT_STORE_CHECKPOINT_CHECKSUM_H

#include "base/h5_outline.h"

/* The sum of the datasets' XXH3 hashes, in two halves. */
struct checksum {
    uint64_t high;
    uint64_t low;
};

/* Zeroed before the first dataset. */
struct checksums {
    struct checksum whole;
    struct checksum model; /* of what is under /model */
};

enum {
    CHECKSUM_TEXT_BYTES = 33
};

/* `name` has no first slash. */
void checksums_add(struct checksums *checksums, const char *name, const struct h5_shape *shape,
                   const void *values);

/* Reads `count` values of a dataset, from the `first` on. */
typedef int checksum_source(void *context, size_t first, size_t count, void *values);

/* checksums_add() in bounded memory. It fails if the source does, or without memory. */
int checksums_stream(struct checksums *checksums, const char *name, const struct h5_shape *shape,
                     checksum_source *source, void *context);

void checksums_merge(struct checksums *checksums, const struct checksums *others);

/* In hexadecimal. */
void checksum_spell(struct checksum checksum, char text[CHECKSUM_TEXT_BYTES]);

#endif
