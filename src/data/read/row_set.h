/* A set whose samples are the rows of two datasets, in any number of files. */
#ifndef STINT_DATA_READ_ROW_SET_H
#define STINT_DATA_READ_ROW_SET_H

#include "data/set_type.h"

/* As set_open(). */
struct set *row_set_open(const struct set_options *options, const struct set_schema *schema,
                         const struct cluster *cluster, struct error *error);

#endif
