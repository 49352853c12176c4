/* Settles what the targets of a set with axes are: masks or fields, or a class or values for each
 * sample. */
#ifndef STINT_DATA_DENSE_TARGETS_H
#define STINT_DATA_DENSE_TARGETS_H

#include "data/dense/state.h"

/* Collective, with one outcome, once the input's shape is known. It completes the set's shape, its
 * classes and points, and the hash of its targets. */
int dense_settle_targets(struct dense_set *set, const struct cluster *cluster, struct error *error);

#endif
