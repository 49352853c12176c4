/* Makes a table of runs fit a terminal, giving up first what matters least. */
#ifndef STINT_CLI_TABLE_FIT_H
#define STINT_CLI_TABLE_FIT_H

#include <jansson.h>
#include <stdio.h>

enum column_role {
    COLUMN_NAME, /* the first, if there is one */
    COLUMN_KEY,
    COLUMN_RESULT,
    COLUMN_STATE,
    COLUMN_PROGRESS,
    COLUMN_DETAIL
};

/* As table_print(), in `width` columns, with a note on what that leaves out. With 0 it prints all.
 * `roles` is a JSON list with the role of each column, and is released too. */
void table_print_fitted(json_t *table, json_t *roles, int width, FILE *output);

#endif
