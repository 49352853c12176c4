/* Which kernel computes an operation: the first row of one table that supports it. */
#ifndef STINT_BACKEND_CUDA_KERNEL_TABLE_H
#define STINT_BACKEND_CUDA_KERNEL_TABLE_H

#include "backend/cuda/kernels/kernels.h"

enum kernel_route {
    ROUTE_OWN,     /* `launch` */
    ROUTE_LIBRARY, /* plans of cuDNN's or cuBLASLt's, and whatever kernels they need around them */
    ROUTE_HOST     /* a user's function */
};

struct kernel_row {
    enum op_kind kind;
    enum kernel_route route;
    kernel_supports *supports; /* NULL if it supports every operation of the kind */
    kernel_launcher *launch;
    kernel_workspace *workspace; /* NULL if it needs none */
};

/* NULL if no row supports the operation. */
const struct kernel_row *kernel_table_find(const struct op *op, enum precision precision);

#endif
