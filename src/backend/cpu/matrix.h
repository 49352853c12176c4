/* Products of fp32 matrices of any size. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_MATRIX_H
#define STINT_BACKEND_CPU_MATRIX_H

#include "backend/cpu/kernel.h"

/* Each stored row begins `stride` floats after the one before. */
struct factor {
    const float *values;
    size_t stride;
    bool transposed; /* the product takes its transpose */
};

/* Of `rows` by `depth` and `depth` by `columns`. */
struct matrix_product {
    size_t rows;
    size_t columns;
    size_t depth;
    struct factor left;
    struct factor right;
    float *result;
    size_t stride;
    bool add; /* onto the result */
};

enum {
    MATRIX_WORK_BYTES = 3 << 19
};

/* On the calling thread. `work` is aligned as operands are. */
void matrix_multiply(const struct matrix_product *product, void *work);

/* By the call's team, for a result without gaps. The room needs only the product's sizes. */
struct room matrix_room(const struct matrix_product *product);
void matrix_share(const struct cpu_call *call, const struct matrix_product *product);

#endif
