/* What a program's products are planned for. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_OPTIONS_H
#define STINT_BACKEND_CUDA_PRODUCT_OPTIONS_H

#include "backend/op.h"

struct product_options {
    const struct op *ops; /* the whole program's; they outlive the products */
    size_t op_count;
    enum precision precision;
    bool exact;
    bool autotune;
    int workers;           /* how many may run products at once; at least 1 */
    int capability;        /* the major number of the GPU's compute capability */
    const char *processor; /* as in struct backend: a plan holds on that processor only */
    const char *plans;     /* from products_plans(), to choose the same; or NULL */
};

#endif
