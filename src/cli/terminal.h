/* Users' text on a terminal: safe to print, and set in columns. */
#ifndef STINT_CLI_TERMINAL_H
#define STINT_CLI_TERMINAL_H

#include "base/error.h"

#include <jansson.h>
#include <stdio.h>

enum {
    TABLE_GAP = 2, /* between columns */
    TABLE_CELL_BYTES = 4096
};

/* Call it first. From then on, notes and warnings are made safe too. */
void terminal_prepare(void);

/* Like command_fail(), for a message that may quote the name of any folder. */
int terminal_fail(struct error *error);

/* A table begins as an empty JSON array. These add a row, and a cell to the last row.
 */
void table_row(json_t *table);
void table_cell(json_t *table, const char *format, ...) PRINTF_LIKE(2, 3);

/* The columns of a terminal that one of the table's takes, and that all do. */
int table_column_width(const json_t *table, size_t column);
int table_width(const json_t *table);

const char *table_text(const json_t *table, size_t row, size_t column);
void table_replace(json_t *table, size_t row, size_t column, const char *text);

/* Puts an empty row of headings above the first. */
void table_add_heading_row(json_t *table);

/* How many columns of a terminal so many bytes of a cell's text take. */
int terminal_columns(const char *text, size_t bytes);

/* Prints the table, with a ? for each control character, and releases it. A column of numbers
 * under a heading is set flush right. */
void table_print(json_t *table, FILE *output);

#endif
