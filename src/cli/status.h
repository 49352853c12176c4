/* The parts of `stint status`. They print what run_table_read() gives. */
#ifndef STINT_CLI_STATUS_H
#define STINT_CLI_STATUS_H

#include <jansson.h>
#include <stdio.h>

void status_print_run(const json_t *run, int width, FILE *output);

/* With a width of 0, lines are as long as they need to be. */
void status_print_run_table(const json_t *table, int width, FILE *output);

/* The training loss, in at most `width` columns, if there is enough of it to draw. */
void status_print_loss(const json_t *run, int width, FILE *output);

#endif
