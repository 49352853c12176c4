/* HDF5 as a job that may be killed has to use it: files are built in memory and then written
 * durably, file locks are off, and the library, which is not thread-safe, stays behind one lock.
 *
 * Hold the lock around every call to HDF5, these included. Names may contain groups, which are
 * made as needed. A file that cannot be read is bad input. */
#ifndef STINT_BASE_H5_H
#define STINT_BASE_H5_H

#include "base/error.h"

#include <hdf5.h>
#include <stdbool.h>
#include <stdint.h>

/* The lock is recursive. */
void h5_lock(void);
void h5_unlock(void);

/* Closes a handle of any kind. A negative one is ignored. */
void h5_close(hid_t handle);

/* Opens any HDF5 file for reading. If it is not one, the error says what it seems to be. */
hid_t h5_open(const char *path, struct error *error);

/* Opens one of stint's own files, if it has that `format` and a version up to `version`, and no
 * broken seal. */
hid_t h5_open_format(const char *path, const char *format, int version, struct error *error);

/* A new file in memory, whose root has `format` and `version`. It records no times, so the same
 * contents give the same bytes. */
hid_t h5_create(const char *format, int version, struct error *error);

/* The bytes of a file from h5_create(), to pass to file_write() once the lock is released. The
 * caller frees them. */
void *h5_image(hid_t file, size_t *size, struct error *error);

bool h5_exists(hid_t location, const char *name);

/* UTF-8 of variable length. The caller closes it. */
hid_t h5_text_type(void);

/* Attributes of `object`. Text is UTF-8, and the caller frees it. */
int h5_set_text(hid_t object, const char *name, const char *text, struct error *error);
int h5_set_integer(hid_t object, const char *name, int64_t value, struct error *error);
char *h5_get_text(hid_t object, const char *name, struct error *error);
int h5_get_integer(hid_t object, const char *name, int64_t *value, struct error *error);
int h5_get_real(hid_t object, const char *name, double *value, struct error *error);

/* Writes a whole contiguous dataset; `rank` 0 is a scalar. */
int h5_write(hid_t location, const char *name, hid_t type, int rank, const hsize_t *extents,
             const void *values, struct error *error);

/* Makes such a dataset without its values, but with their place in the file. The caller closes it.
 */
hid_t h5_reserve(hid_t location, const char *name, hid_t type, int rank, const hsize_t *extents);

/* The number of elements in a dataset, or -1. */
int64_t h5_count(hid_t location, const char *name, struct error *error);

/* Reads a whole dataset, which must have `count` elements, converting them to `type`. */
int h5_read(hid_t location, const char *name, hid_t type, size_t count, void *values,
            struct error *error);

/* Reads `count` elements of an open dataset of any shape, from the `first` on in C's order. */
int h5_read_range(hid_t dataset, hid_t type, size_t first, size_t count, void *values);

#endif
