/* netCDF's dimensions, which HDF5 keeps as the scales of a dataset's axes. Hold HDF5's lock. */
#ifndef STINT_DATA_DENSE_DIMENSIONS_H
#define STINT_DATA_DENSE_DIMENSIONS_H

#include "data/dense/index.h"

#define DIMENSION_LIST "DIMENSION_LIST" /* the attribute of a dataset that has scales */

/* The first scale of one of the dataset's axes, or -1. */
hid_t dimensions_open_scale(hid_t dataset, const struct axes *axes, enum axis axis);

/* Refuses a dimension that is another axis in the arrays from the block's on than in earlier ones,
 * or in the training set. On a square grid nothing else would show that. The first `inputs`
 * of the arrays are those. The set's facts keep the names. */
int dimensions_check(struct dense_index *index, const struct dense_block *block, size_t inputs,
                     hid_t file, struct error *error);

#endif
