/* The metrics of real values, in the targets' own units: of a row for each sample, or of a field.
 * Targets that are missing do not count. */
#ifndef STINT_TRAIN_EVALUATION_ERRORS_H
#define STINT_TRAIN_EVALUATION_ERRORS_H

#include "train/evaluation/metric_kind.h"

enum {
    ERRORS_NUMBERS = 5 /* in the state of each output */
};

void errors_add(double *state, const struct metric_setup *setup,
                const struct scored_sample *sample);

/* MAE, RMSE and R2; and for a field of few channels, the RMSE of each. */
void errors_conclude(double *state, const struct metric_setup *setup, double *values);

#endif
