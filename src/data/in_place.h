/* Tables and .npz files as a set, without stint pack: each rank packs the file into its memory. */
#ifndef STINT_DATA_IN_PLACE_H
#define STINT_DATA_IN_PLACE_H

#include "data/set_type.h"

/* Both are collective, with one outcome. */
bool in_place_is_meant(const struct set_options *options, const struct set_schema *schema,
                       const struct cluster *cluster);
struct set *in_place_open(const struct set_options *options, const struct set_schema *schema,
                          const struct cluster *cluster, struct error *error);

#endif
