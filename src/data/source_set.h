/* A set whose samples come from a registered source. */
#ifndef STINT_DATA_SOURCE_SET_H
#define STINT_DATA_SOURCE_SET_H

#include "data/set_type.h"

/* As set_open(). */
struct set *source_set_open(const struct set_options *options, const struct set_schema *schema,
                            const struct cluster *cluster, struct error *error);

#endif
