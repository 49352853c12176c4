/* Which of a table's columns are inputs and which are labels, as the user's options say. */
#ifndef STINT_DATA_PACK_COLUMNS_H
#define STINT_DATA_PACK_COLUMNS_H

#include "data/pack/dialect.h"

enum column_role {
    COLUMN_INPUT,
    COLUMN_TARGET,
    COLUMN_DROPPED
};

struct column_use {
    enum column_role role;
    bool tags[TAG_COUNT];
    bool is_category;
    size_t place; /* among the inputs, or among the targets */
};

/* Fills `uses`, which has zeros for each column, and the source's extents and names. */
int columns_assign(struct source *source, struct dialect *dialect, struct column_use *uses,
                   struct error *error);

/* Appends a column's name in quotes to a message, or its number if it has none. */
void columns_append_to_error(const struct dialect *dialect, size_t column, struct error *error);

#endif
