/* The built-in metrics. Private to the scorer. */
#ifndef STINT_TRAIN_EVALUATION_BUILTIN_METRICS_H
#define STINT_TRAIN_EVALUATION_BUILTIN_METRICS_H

#include "train/evaluation/metric_kind.h"

/* In the order of their scores, up to one without an update. */
extern const struct builtin_metric builtin_metrics[];

/* Those for masks and fields. None of them is gathered. */
extern const struct builtin_metric dense_metrics[];

bool metrics_want_confusion(const struct metric_setup *setup);

#endif
