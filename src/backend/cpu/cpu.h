/* The CPU back end: oneDNN for convolutions and matrix products, own kernels for the rest, and a
 * thread for each worker. */
#ifndef STINT_BACKEND_CPU_CPU_H
#define STINT_BACKEND_CPU_CPU_H

#include "backend/backend.h"

/* Refuses a precision that this processor has no instructions for. The caller fills in `reason`. */
struct backend *cpu_create(const struct backend_options *options, struct error *error);

#endif
