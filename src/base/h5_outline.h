/* The outline of an HDF5 file: its groups, its root's attributes, and where its datasets lie.
 *
 * The caller places the values in the file itself, so a file of any size is written without a copy
 * in memory, the HDF5 library or its lock. A file is a front of H5_FRONT_BYTES, and then values and
 * outlines in any order. The front names the outline that counts, so that a file can grow under its
 * readers: new values, a new outline, and last a new front. The same contents give the same bytes.
 *
 * The front also holds a seal, a hash of that outline, which HDF5 does not see. */
#ifndef STINT_BASE_H5_OUTLINE_H
#define STINT_BASE_H5_OUTLINE_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    H5_FRONT_BYTES = 128,
    H5_SHAPE_MAX_AXES = 8
};

enum h5_kind {
    H5_KIND_BYTE,
    H5_KIND_INT64,
    H5_KIND_FLOAT,
    H5_KIND_DOUBLE,
    H5_KIND_COUNT
};

struct h5_shape {
    enum h5_kind kind;
    int rank; /* 0 for a scalar */
    uint64_t extents[H5_SHAPE_MAX_AXES];
};

static inline struct h5_shape h5_vector(enum h5_kind kind, size_t count)
{
    return (struct h5_shape){kind, 1, {count}};
}

size_t h5_shape_bytes(const struct h5_shape *shape);

struct h5_outline;

/* Its root has `format` and `version`. */
struct h5_outline *h5_outline_create(const char *format, int version, struct error *error);
void h5_outline_destroy(struct h5_outline *outline);

/* These copy their arguments, and leave any failure for h5_outline_encode() to report. */
void h5_outline_integer(struct h5_outline *outline, const char *name, int64_t value);
void h5_outline_real(struct h5_outline *outline, const char *name, double value);
void h5_outline_text(struct h5_outline *outline, const char *name, const char *text);

/* `name` may have groups, but no first slash. Its values begin at `offset` in the file. */
void h5_outline_dataset(struct h5_outline *outline, const char *name, const struct h5_shape *shape,
                        uint64_t offset);

/* A virtual dataset of floats: the whole of the one with that name in whichever of the `files` is
 * there, up to a NULL. They are relative to this file's folder. Without any, it reads as NaN. */
void h5_outline_virtual(struct h5_outline *outline, const char *name, const struct h5_shape *shape,
                        const char *const *files);

struct h5_encoding {
    const void *bytes; /* the outline's, until it is destroyed */
    size_t size;
    unsigned char front[H5_FRONT_BYTES];
};

/* Once. For a file in which it will lie at `offset`, and that is `file_bytes` long or ends with it.
 */
int h5_outline_encode(struct h5_outline *outline, uint64_t offset, uint64_t file_bytes,
                      struct h5_encoding *encoding, struct error *error);

struct file_draft;

/* Encodes it, and writes it at the `end` of a draft's values, and then the front. */
int h5_outline_finish(struct h5_outline *outline, struct file_draft *draft, uint64_t end,
                      struct error *error);

#endif
