/* Gives predictions in HDF5 the geometry of their input. Hold HDF5's lock. */
#ifndef STINT_STORE_PREDICTIONS_GEOMETRY_H
#define STINT_STORE_PREDICTIONS_GEOMETRY_H

#include "base/h5.h"
#include "data/dense/volume.h"

/* Copies the usual attributes, such as `spacing`, from the input's dataset or its group. With
 * `has_scales`, and a netCDF input, it also copies the coordinates of the axes of space into the
 * file's root, and gives the dataset netCDF's dimensions. */
bool geometry_copy(hid_t file, hid_t dataset, const struct axes *axes,
                   const struct volume_origin *origin, bool has_scales);

#endif
