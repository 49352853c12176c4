/* Prediction: each sample goes once through the model, in a slot that its index fixes,
 * and rank 0 writes them all in order. So the file does not depend on the ranks. */
#ifndef STINT_JOBS_EVALUATE_PREDICT_H
#define STINT_JOBS_EVALUATE_PREDICT_H

#include "data/file_loader/file_loader.h"
#include "train/engine.h"

enum {
    PREDICTED_SET = 1,
    PREDICT_MAX_NAMED_FAULTS = 10
};

/* On rank 0. */
struct prediction_counts {
    int64_t written;
    int64_t not_finite; /* of those, the ones that the model has no answer for */
    int64_t skipped;    /* files that are no readable pictures; each is named in a warning */
};

/* Collective, with one outcome. The samples are those of `input`, or if that is NULL, of the data's
 * set 1. A signal fails it, and leaves no file. */
int predict(struct engine *engine, const struct file_loader_request *input, const char *output,
            struct prediction_counts *counts, struct error *error);

/* Says now and then how far it has come. `total` is 0 if it is not known. */
void predict_note_progress(double *noted_at, int64_t done, int64_t total);

/* Collective, with one outcome. Refuses ranks that count the samples differently. */
int predict_check_agreement(const struct cluster *cluster, int64_t samples, struct error *error);

#endif
