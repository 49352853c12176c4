/* A set with axes: signals, pictures, volumes or series in HDF5, of any sizes, which the model gets
 * in patches. Its shape is that of a patch. */
#ifndef STINT_DATA_DENSE_DENSE_SET_H
#define STINT_DATA_DENSE_DENSE_SET_H

#include "data/set_type.h"

/* Collective. Whether the options, the training set or the shards say that this is such a set. */
bool dense_set_is_meant(const struct set_options *options, const struct set_schema *schema,
                        const struct cluster *cluster);

/* As set_open(). */
struct set *dense_set_open(const struct set_options *options, const struct set_schema *schema,
                           const struct cluster *cluster, struct error *error);

#endif
