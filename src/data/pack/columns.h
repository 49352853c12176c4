/* Which of a table's columns are inputs and which are labels, as the user's options say. */
#ifndef STINT_DATA_PACK_COLUMNS_H
#define STINT_DATA_PACK_COLUMNS_H

#include "data/pack/outline.h"

enum column_role {
    COLUMN_INPUT,
    COLUMN_TARGET,
    COLUMN_DROPPED
};

/* Fills `roles`, which has a zero for each column, and the source's extents and names. */
int columns_assign(struct source *source, struct outline *outline, enum column_role *roles,
                   struct error *error);

/* Appends a column's name in quotes to a message, or its number if it has none. */
void columns_append_to_error(const struct outline *outline, size_t column, struct error *error);

#endif
