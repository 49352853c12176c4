/* What IDX and NumPy files share: after a header, one array of numbers, whose first axis counts the
 * samples. Unsigned bytes stay bytes, other numbers become floats, and images become H,W,C. */
#ifndef STINT_DATA_PACK_DENSE_H
#define STINT_DATA_PACK_DENSE_H

#include "data/pack/source.h"
#include "data/pack/stream.h"
#include "data/read/number.h"

enum {
    DENSE_MAX_AXES = 4
};

struct dense_header {
    enum number_type type;
    int characters; /* if not 0, an element is text in this much UTF-32, padded with zeros */
    bool big_endian;
    bool fortran; /* the first axis varies fastest */
    int rank;     /* may be over DENSE_MAX_AXES, and is then refused */
    int64_t extents[DENSE_MAX_AXES];
    int64_t start; /* where in the file the elements begin */
};

/* Fills a header that starts as zeros, and leaves the stream at its end. */
typedef int dense_header_reader(struct stream *stream, struct dense_header *header,
                                struct error *error);

dense_header_reader npy_read_header;

/* For a header: reads exactly `size` bytes. */
int dense_read(struct stream *stream, void *bytes, size_t size, struct error *error);

/* Begins a message about bad input with the file and its shape. */
void dense_describe_shape(const char *path, const struct dense_header *header, struct error *error);

int dense_open(struct source *source, dense_header_reader *read_header, struct error *error);

/* The same from a stream at the array's start, which it takes over even if it fails. */
int dense_adopt(struct source *source, struct stream *stream, dense_header_reader *read_header,
                struct error *error);
int dense_next(struct source *source, struct source_sample *sample, struct error *error);
void dense_close(struct source *source);

/* NumPy's name for a type, such as "f4". */
const char *npy_type_code(enum number_type type);

#endif
