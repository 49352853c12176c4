/* The metrics that rank all samples by the model's confidence in each class or label. Their state
 * has one number for each output and sample. */
#ifndef STINT_TRAIN_EVALUATION_RANKING_H
#define STINT_TRAIN_EVALUATION_RANKING_H

#include "train/evaluation/metric_kind.h"

void ranking_add(double *state, const struct metric_setup *setup,
                 const struct scored_sample *sample);

/* The mean over the classes or labels that some samples have, and some do not. */
void ranking_auroc(double *state, const struct metric_setup *setup, double *values);

/* As scikit-learn's: that of the second of two classes; else the mean over the classes that occur,
 * or over all labels, where one that never occurs counts as 0. */
void ranking_average_precision(double *state, const struct metric_setup *setup, double *values);

#endif
