/* The products that an operation is made of. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_PARTS_H
#define STINT_BACKEND_CUDA_PRODUCT_PARTS_H

#include "backend/op.h"

/* Attention's, by what they write. For one sample and head, Q K' is a linear operation whose inputs
 * are the queries and whose weights are the keys. Every other product of attention has the shape of
 * that one or of one of its two gradients, so three plans serve them all. */
enum product_part {
    PART_SCORES,       /* x weight' */
    PART_LIKE_QUERIES, /* y weight */
    PART_LIKE_KEYS,    /* y' x */
    PART_FUSED,        /* of any operation: the whole of it, in place of the other parts */
    MAX_PARTS
};

/* Returns how many it has filled in. Part 0 of a convolution, a linear operation, or an OP_MATMUL
 * that suits cuBLASLt is that product without any epilogue. The last may be one that
 * shape_is_fused(), which is PART_FUSED wherever it stands. */
int product_parts(const struct op *op, struct op parts[MAX_PARTS]);

#endif
