/* mpirun says nothing when it cannot write what its ranks print, so the process that has started it
 * writes that itself. */
#ifndef STINT_CLI_SPAWNED_OUTPUT_H
#define STINT_CLI_SPAWNED_OUTPUT_H

#include "base/error.h"

/* spawn_ranks(), which also fails if the ranks succeed but their standard output is lost. */
int spawned_output_run(int ranks, struct error *error);

#endif
