/* The true targets of a set that is being predicted, if its files have any. For one thread. */
#ifndef STINT_DATA_SET_TRUTH_H
#define STINT_DATA_SET_TRUTH_H

#include "data/label_names.h"

struct set_truth {
    const struct data *data;
    int set;
    struct set *files; /* NULL if there are no targets */
    bool owns_files;
    void *target;
    double *values;
};

/* Close it even if this fails. */
int set_truth_open(struct set_truth *reader, const struct data *data, int set, struct error *error);
void set_truth_close(struct set_truth *reader);

/* The truth is valid until the next call. */
int set_truth_read(struct set_truth *reader, const struct label_names *label_names, int64_t sample,
                   struct truth *truth, struct error *error);

#endif
