/* What all predictions in HDF5 have in common. */
#ifndef STINT_STORE_PREDICTIONS_HDF5_H
#define STINT_STORE_PREDICTIONS_HDF5_H

#include "base/h5.h"
#include "data/label_names.h"

enum {
    PREDICTIONS_VERSION = 2,
    PREDICTIONS_DENSE_VERSION = 3 /* of masks and fields */
};

/* Returns -1 with the cause in errno. Hold HDF5's lock. */
hid_t hdf5_predictions_create(const char *path, int version);

/* As `recognise` of a format. */
bool hdf5_predictions_recognise(const char *path, const struct label_names *label_names);

#endif
