/* Predicted masks or fields as HDF5, with the axes of their set. Private to predictions.c. */
#ifndef STINT_STORE_PREDICTIONS_DENSE_FILE_H
#define STINT_STORE_PREDICTIONS_DENSE_FILE_H

#include "data/dense/volume.h"
#include "store/predictions/format.h"

/* Its `open` and `add` are NULL, and these stand for them. */
extern const struct prediction_format dense_predictions;

void *dense_file_open(const char *path, const struct label_names *label_names,
                      const struct sample_range *range, struct error *error);
bool dense_file_add(void *writer, int64_t sample, const void *values);

#endif
