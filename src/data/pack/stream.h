/* The bytes of a file that may be gzipped. Every failure is bad input, and names the file. */
#ifndef STINT_DATA_PACK_STREAM_H
#define STINT_DATA_PACK_STREAM_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct stream {
    struct gzFile_s *file;
    const char *path; /* outlives the stream */
};

/* Refuses a pipe, since packing reads a file more than once. */
int stream_open(struct stream *stream, const char *path, struct error *error);

/* Accepts a stream that is all zeros. */
void stream_close(struct stream *stream);

/* Returns how many bytes were read, which is less than `size` only at the end. */
int64_t stream_read(struct stream *stream, void *bytes, size_t size, struct error *error);

/* Going back in a gzipped file inflates it again from its start. */
int stream_seek(struct stream *stream, int64_t offset, struct error *error);

#endif
