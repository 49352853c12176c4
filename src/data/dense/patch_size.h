/* The size of a set's patches: the training set's, the one that the config gives, or a usual one.
 */
#ifndef STINT_DATA_DENSE_PATCH_SIZE_H
#define STINT_DATA_DENSE_PATCH_SIZE_H

#include "data/dense/index.h"

/* Refuses inputs that do not fit the training set's. It notes in the facts whether each sample is
 * one patch. */
int patch_size_choose(int64_t *patch, const struct dense_index *index, struct set_facts *facts,
                      struct error *error);

#endif
