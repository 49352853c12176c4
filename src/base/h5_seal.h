/* The seal in the front of a file with an outline. HDF5 can hang or crash on damaged structures, so
 * their bytes are verified before it sees them. */
#ifndef STINT_BASE_H5_SEAL_H
#define STINT_BASE_H5_SEAL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    H5_SUPERBLOCK_BYTES = 48 /* the seal follows it */
};

/* As it lies in the file. */
struct h5_seal {
    char mark[8];
    char format[24];
    uint64_t file_bytes;
    uint64_t outline_offset;
    uint64_t outline_bytes;
    uint64_t hash; /* of the superblock, the fields above and the outline */
};

enum h5_seal_state {
    H5_SEAL_ABSENT, /* or another program has changed the file's length, which damage cannot */
    H5_SEAL_INTACT,
    H5_SEAL_BROKEN
};

/* Writes the seal into `front`, whose superblock is complete. It supplies the mark and the hash. */
void h5_seal_apply(unsigned char *front, struct h5_seal seal, const void *outline);

/* The seal of an open file, unchecked. False if it has none. */
bool h5_seal_read(int descriptor, struct h5_seal *seal);

/* A file that is sealed as another format has none. */
enum h5_seal_state h5_seal_check(const char *path, const char *format);

#endif
