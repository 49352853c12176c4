/* Says what "auto" stands for in the keys for sets with axes. */
#ifndef STINT_DATA_DENSE_RESOLVE_H
#define STINT_DATA_DENSE_RESOLVE_H

#include "data/data.h"

/* Collective, with one outcome, once the training set is open and split, and before any other is.
 * If it has no axes, this refuses those keys. */
int dense_resolve(struct config *config, struct data *data, struct error *error);

#endif
