/* Users' text on a terminal: safe to print, and set in columns. */
#ifndef STINT_CLI_TERMINAL_H
#define STINT_CLI_TERMINAL_H

#include "base/error.h"

#include <jansson.h>
#include <stdio.h>

/* Call it first. From then on, notes and warnings are made safe too. */
void terminal_prepare(void);

/* Like command_fail(), for a message that may quote the name of any folder. */
int terminal_fail(struct error *error);

/* A table begins as an empty JSON array. These add a row, and a cell to the last row.
 */
void table_row(json_t *table);
void table_cell(json_t *table, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints the table, with a ? for each control character, and releases it. A column of numbers
 * under a heading is set flush right. */
void table_print(json_t *table, FILE *output);

#endif
