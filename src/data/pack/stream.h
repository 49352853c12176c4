/* The bytes of a file that may be gzipped, or of one member of a zip archive. Every failure is bad
 * input, and names the file. */
#ifndef STINT_DATA_PACK_STREAM_H
#define STINT_DATA_PACK_STREAM_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct stream {
    struct gzFile_s *file;
    const char *path; /* outlives the stream */

    /* In place of `file`. */
    struct zip *archive;
    struct zip_file *member;
    int64_t index;
    int64_t offset;
};

/* Refuses a pipe, since packing reads a file more than once. */
int stream_open(struct stream *stream, const char *path, struct error *error);

/* These two open an archive, whose members libzip can then list, and go to the start of one. */
int stream_open_archive(struct stream *stream, const char *path, struct error *error);
int stream_enter(struct stream *stream, int64_t index, struct error *error);

/* Accepts a stream that is all zeros. */
void stream_close(struct stream *stream);

/* Returns how many bytes were read, which is less than `size` only at the end. */
int64_t stream_read(struct stream *stream, void *bytes, size_t size, struct error *error);

/* Going back in compressed bytes inflates it again from its start. */
int stream_seek(struct stream *stream, int64_t offset, struct error *error);

#endif
