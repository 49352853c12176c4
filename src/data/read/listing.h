/* The files that a path stands for: itself, the HDF5 files in a folder, or a glob's matches. */
#ifndef STINT_DATA_READ_LISTING_H
#define STINT_DATA_READ_LISTING_H

#include "base/error.h"

#include <stddef.h>

struct listing {
    char **paths; /* by name, with numbers in the order of their values; at least one */
    size_t count;
    size_t capacity;
};

/* Release the listing after a failure too. Messages advise to check `key`.path. */
int listing_make(struct listing *listing, const char *path, const char *key, struct error *error);
void listing_release(struct listing *listing);

#endif
