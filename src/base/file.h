/* Paths and whole files. Every write that must survive a kill or a power cut passes through here.
 */
#ifndef STINT_BASE_FILE_H
#define STINT_BASE_FILE_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* A file being written carries this after its name until it is whole. */
#define FILE_PARTIAL_SUFFIX ".partial"

struct path {
    char text[PATH_MAX];
};

/* Fails, as bad input, if the result is too long to be a path. */
int path_format(struct path *path, struct error *error, const char *format, ...) PRINTF_LIKE(3, 4);

/* Starts a relative path from the working directory. The path need not exist. */
int path_absolute(struct path *path, const char *given, struct error *error);

struct path path_folder(const char *path); /* "." for a bare name */
const char *path_name(const char *path);   /* the part after the last slash */

bool file_exists(const char *path);
bool file_is_folder(const char *path);

/* Reads a file of at most `limit` bytes and ends it with a NUL. The caller frees the result.
 * `size` may be NULL. Any failure is bad input. */
char *file_read(const char *path, size_t limit, size_t *size, struct error *error);

/* Makes a folder and its parents, durably. */
int file_make_folder(const char *path, struct error *error);

/* Afterwards `path` holds the new bytes, on disk; after a failure or a kill, the old ones. */
int file_write(const char *path, const void *bytes, size_t size, struct error *error);

/* The same, with the contents of `source`: a hard link where the file system allows one. */
int file_link(const char *source, const char *path, struct error *error);

/* Renames a file or folder whose contents are already on disk, durably. */
int file_rename(const char *source, const char *path, struct error *error);

#endif
