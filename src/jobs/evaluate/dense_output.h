/* The HDF5 files into which rank 0 writes the masks or fields that all ranks predict for a set. */
#ifndef STINT_JOBS_EVALUATE_DENSE_OUTPUT_H
#define STINT_JOBS_EVALUATE_DENSE_OUTPUT_H

#include "store/predictions/predictions.h"

struct dense_output;

/* On every rank. `path` is one file or, if it `is_folder`, gets a file for each of the set's, under
 * its name. The arguments outlive the output. */
struct dense_output *dense_output_create(const char *path, bool is_folder,
                                         const struct label_names *label_names,
                                         const struct sample_range *all,
                                         const struct cluster *cluster, struct error *error);

/* A file that is not whole by then is left as it was. */
void dense_output_destroy(struct dense_output *output);

/* Takes `count` labels or floats. Other ranks than 0 keep them until the next call of the next. */
int dense_output_add(struct dense_output *output, int64_t sample, const void *values, size_t count,
                     struct error *error);

/* Collective, with one outcome. */
int dense_output_gather(struct dense_output *output, struct error *error);

#endif
