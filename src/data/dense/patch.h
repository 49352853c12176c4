/* Patches: what the model gets of a sample with axes. In training their place and augmentation are
 * keyed by the seed, the epoch and the draw. Otherwise a patch is the sample's middle. */
#ifndef STINT_DATA_DENSE_PATCH_H
#define STINT_DATA_DENSE_PATCH_H

#include "data/dense/state.h"

/* As set_deliver(). Where a patch reaches past its sample, the input is the mean, and the target
 * does not count. */
int patch_deliver(struct set *set, const struct set_request *request, void *input, void *target,
                  struct error *error);

/* The input as it is stored, with NaN past the sample. Either side may be NULL. */
int patch_read_middle(const struct dense_set *set, int64_t sample, float *input, void *target,
                      struct error *error);

/* Turns stored labels into the numbers of their classes, in place. */
void patch_number_classes(const struct dense_store *store, void *labels, int64_t places);

#endif
