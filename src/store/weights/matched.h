/* Published weights that have been matched with a model's tensors, and are read one at a time. */
#ifndef STINT_STORE_WEIGHTS_MATCHED_H
#define STINT_STORE_WEIGHTS_MATCHED_H

#include "model/model.h"
#include "store/weights/state_dict.h"

struct matched_weights {
    struct state_dict dict;

    /* For each of the model's tensors, a shallow copy of its array in the dict. One without a file
     * starts as it would without published weights. */
    struct named_array *arrays;
};

/* Accepts NULL. */
void matched_weights_destroy(struct matched_weights *weights);

/* Fills `values` with the tensor of that index, in the state's order. Returns 1, or 0 if the
 * weights lack it or are NULL, or -1. */
int matched_weights_read(const struct matched_weights *weights, const struct model *model,
                         int index, float *values, struct error *error);

#endif
