/* Products of fp32 matrices on the calling thread, where AVX2 is the best that oneDNN would
 * use. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_MATRIX_H
#define STINT_BACKEND_CPU_MATRIX_H

#include <stdbool.h>
#include <stddef.h>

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

bool matrix_has_kernel(void);

/* Only with the kernel. `work` is aligned as operands are. */
void matrix_multiply(const struct matrix_product *product, void *work);

/* Likewise of dense matrices. A factor is stored transposed if its letter is 'T', and not if it is
 * 'N'. */
void matrix_multiply_dense(const char transposed[2], size_t rows, size_t columns, size_t depth,
                           const float *left, const float *right, float *result, bool add,
                           void *work);

#endif
