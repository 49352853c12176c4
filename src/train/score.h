/* Scores: the metrics of a model's outputs over a set, from one sample after another in order. */
#ifndef STINT_TRAIN_SCORE_H
#define STINT_TRAIN_SCORE_H

#include "data/data.h"
#include "store/metrics.h"

/* It has no pointers, so that it can be broadcast. */
struct scores {
    struct metric metrics[16];
    size_t count;
    size_t deciding; /* the metric that says which model is best */
    bool higher_is_better;
};

struct scorer {
    const struct sample_form *form;
    const struct data_statistics *statistics;
    int64_t samples;
    double loss;
    double correct;
    double absolute_error;
    double squared_error;
};

/* `target` is as the loader delivers it. */
void scorer_add(struct scorer *scorer, const float *outputs, const void *target, float loss);
struct scores scorer_finish(const struct scorer *scorer);

#endif
