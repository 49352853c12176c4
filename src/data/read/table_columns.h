/* A set of rows as a table: what its columns hold, and the rules that make features of them. */
#ifndef STINT_DATA_READ_TABLE_COLUMNS_H
#define STINT_DATA_READ_TABLE_COLUMNS_H

#include "data/read/catalog.h"

/* Whether it was packed from a table with a header, or with more than plain numbers. */
bool table_columns_are_known(const struct catalog *catalog);

/* Fills empty types, which the caller clears even after a failure. */
int table_columns_describe(const struct catalog *catalog, struct column_types *stored,
                           struct error *error);

/* Once: gives the catalog its encoder and the features' shape, unless the rules change nothing.
 * They outlive it, and are NULL for a training set that had none. */
int table_columns_follow(struct catalog *catalog, struct column_types *rules, struct error *error);

#endif
