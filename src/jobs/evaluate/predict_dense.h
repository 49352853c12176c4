/* Predicts masks or fields through a sliding window, and writes each in its input's format, size
 * and geometry. The files do not depend on the ranks. */
#ifndef STINT_JOBS_EVALUATE_PREDICT_DENSE_H
#define STINT_JOBS_EVALUATE_PREDICT_DENSE_H

#include "jobs/evaluate/predict.h"

/* As predict(). `output` is a folder, or an HDF5 file for a set, or a file for one raster. After a
 * failure or a signal, each file there is whole. */
int predict_dense(struct engine *engine, const struct file_loader_request *input,
                  const char *output, struct prediction_counts *counts, struct error *error);

#endif
