/* A set's files, of which only a bounded number are open at a time. Safe for any thread. */
#ifndef STINT_DATA_READ_FILES_H
#define STINT_DATA_READ_FILES_H

#include "base/h5.h"

enum {
    FILE_MAX_DATASETS = 8
};

/* What the file system says of a file's contents. Times are in nanoseconds. */
struct file_stamp {
    int64_t bytes;
    int64_t written; /* its mtime, which a copy may keep */
    int64_t changed; /* its ctime, which nobody can set, but which a new name or mode moves too */
    uint64_t inode;
};

int file_stamp_take(struct file_stamp *stamp, const char *path, struct error *error);

/* Fails if the file has been written since. One that is gone has not. */
int file_stamp_check(const struct file_stamp *stamp, const char *path, struct error *error);

struct open_file {
    const char *path;
    const struct file_stamp *stamp;
    int descriptor;

    /* Opened on first use, and only touched under HDF5's lock. */
    hid_t handle;
    hid_t datasets[FILE_MAX_DATASETS];
    const char *names[FILE_MAX_DATASETS];
};

struct files;

/* `uses_hdf5` says that most reads will need file_dataset(), which makes an open file dear. */
struct files *files_create(size_t count, bool uses_hdf5, struct error *error);
void files_destroy(struct files *files);

/* Opens file `index` unless it is open, and keeps it so until it is given back. `path` and
 * `stamp` outlive the files. A thread holds one file at a time. */
struct open_file *files_take(struct files *files, size_t index, const char *path,
                             const struct file_stamp *stamp, struct error *error);
void files_give_back(struct files *files, struct open_file *file);

/* Fails if the file has been written since its stamp was taken. What was read before a check that
 * passes is sound. */
int file_check(const struct open_file *file, struct error *error);

/* Reads exactly `size` bytes, without HDF5. */
int file_read_at(const struct open_file *file, int64_t address, size_t size, void *bytes,
                 struct error *error);

/* The file's dataset `name`, kept open in place `which` until another name is asked for there.
 * The name outlives the files. Hold HDF5's lock. */
hid_t file_dataset(struct open_file *file, int which, const char *name, struct error *error);

#endif
