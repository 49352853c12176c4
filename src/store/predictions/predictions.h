/* A file of predictions, written a sample at a time in bounded memory. It gets its name only when
 * it is whole. docs/formats.md gives the layouts. */
#ifndef STINT_STORE_PREDICTIONS_PREDICTIONS_H
#define STINT_STORE_PREDICTIONS_PREDICTIONS_H

#include "base/file.h"
#include "data/dense/volume.h"
#include "data/label_names.h"

struct predictions;

/* Refuses a name without a known ending, a place that cannot be written, and any existing file but
 * one of predictions; and a place where it would pass for a part of the input. */
int predictions_check_place(const char *input, const char *output, struct error *error);

/* Also refuses a table that may be the user's, and has other columns than the label names give. The
 * path and the label names outlive the result. */
struct predictions *predictions_create(const char *path, const struct label_names *label_names,
                                       struct error *error);

/* Unless the file is finished, this removes what was written. */
void predictions_destroy(struct predictions *predictions);

/* `features` is NULL unless the label names have any, and `truth` counts only if they have that. */
int predictions_add(struct predictions *predictions, const char *name, const float *outputs,
                    const float *features, struct truth truth, struct error *error);

int predictions_finish(struct predictions *predictions, struct error *error);

bool predictions_is_hdf5(const char *path);

/* The same for the masks or fields of those samples, as HDF5 whatever the path's ending. Each is
 * added once, in any order, as label_names_read_places() leaves it. */
struct predictions *predictions_create_dense(const char *path,
                                             const struct label_names *label_names,
                                             const struct sample_range *range, struct error *error);
int predictions_add_dense(struct predictions *predictions, int64_t sample, const void *values,
                          struct error *error);

#endif
