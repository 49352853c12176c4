/* Paths and whole files. Every write that must survive a kill or a power cut passes through here.
 */
#ifndef STINT_BASE_FILE_H
#define STINT_BASE_FILE_H

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A file being written has these around its name until it is whole. The suffix alone would not do:
 * people and their programs use that too. */
#define FILE_DRAFT_PREFIX "stint-draft-"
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

/* These move all `size` bytes, or return -1 and leave the cause in errno. */
int file_read_range(int descriptor, uint64_t offset, void *bytes, size_t size);
int file_write_range(int descriptor, uint64_t offset, const void *bytes, size_t size);

/* Makes a folder and its parents, durably. */
int file_make_folder(const char *path, struct error *error);

/* Afterwards `path` holds the new bytes, on disk; after a failure or a kill, the old ones. */
int file_write(const char *path, const void *bytes, size_t size, struct error *error);

/* The same, for a file that only its owner may read. */
int file_write_private(const char *path, const void *bytes, size_t size, struct error *error);

/* As file_write(), with the contents of `source`: a hard link where the file system allows one. */
int file_link(const char *source, const char *path, struct error *error);

/* Renames a file or folder whose contents are already on disk, durably. */
int file_rename(const char *source, const char *path, struct error *error);

/* It need not exist. */
int file_remove(const char *path, struct error *error);

/* Adds to the end of a file, which it makes if need be. A kill may leave part of the bytes. */
int file_append(const char *path, const void *bytes, size_t size, struct error *error);

/* file_write(), in parts: a file that stands in for `path` until it is whole. */
struct file_draft {
    int descriptor; /* for reading too */
    struct path path;
    struct path partial;
};

int file_draft_begin(struct file_draft *draft, const char *path, struct error *error);
int file_draft_write(struct file_draft *draft, uint64_t offset, const void *bytes, size_t size,
                     struct error *error);

/* Ends a draft that has begun. If `result` is 0 it takes its place, durably; else it is dropped. */
int file_draft_end(struct file_draft *draft, int result, struct error *error);

/* From now on, whatever this process writes, renames or removes under `folder` depends on the
 * folder `stage`, which lies two levels below it and has a name of 16 characters. Whoever removes
 * `stage` and then calls file_remove_drafts() makes all of that fail, even if it was under way.
 * Paths are compared as text. Two NULLs lift the fence. */
void file_fence(const char *folder, const char *stage);

/* The same for a further process of the stage's owner. Each has a `member` of its own, above 0. */
void file_fence_join(const char *folder, const char *stage, int member);

/* Removes the unfinished files that fenced processes have in one folder. */
int file_remove_drafts(const char *folder, struct error *error);

/* Whether `path` is, or lies under, a folder whose stage has been taken away. */
bool file_is_fenced_off(const char *path);

#endif
