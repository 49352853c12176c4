/* Hashes the datasets of an HDF5 file: names, shapes and values, in the order of the names. Private
 * to src/store/. */
#ifndef STINT_STORE_CHECKSUM_H
#define STINT_STORE_CHECKSUM_H

#include "base/h5.h"

/* XXH3's 128 bits, in hexadecimal. */
struct checksums {
    char whole[33];
    char model[33]; /* of what is under /model */
    int64_t model_tensors;
    int64_t model_values;
};

/* The caller holds the HDF5 lock. */
int checksums_compute(hid_t file, struct checksums *checksums, struct error *error);

#endif
