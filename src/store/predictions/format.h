/* What each format of predictions provides. A failure leaves its cause in errno. */
#ifndef STINT_STORE_PREDICTIONS_FORMAT_H
#define STINT_STORE_PREDICTIONS_FORMAT_H

#include "data/label_names.h"

struct true_target {
    struct truth given; /* a class that the model has is spelled as the model spells it */
    int class;          /* or -1 */
};

struct prediction_format {
    /* Whether an existing file is an earlier one of this format, with nothing added to it. Where
     * anyone might have written it, it must be laid out for `label_names`, unless that is NULL. */
    bool (*recognise)(const char *path, const struct label_names *label_names);

    /* Returns the writer of a file that exists and is empty. */
    void *(*open)(const char *path, const struct label_names *label_names);

    /* `values` are from label_names_read_outputs(), and any features follow them. Probabilities are
     * all NaN for a sample that the model has no answer for. */
    bool (*add)(void *writer, const char *name, const double *values,
                const struct true_target *truth);

    /* Frees the writer, whatever the outcome. */
    bool (*close)(void *writer);
};

extern const struct prediction_format csv_predictions;
extern const struct prediction_format hdf5_predictions;

#endif
