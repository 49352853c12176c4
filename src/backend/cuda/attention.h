/* Attention, as batched products with stint's own kernels between them.
 *
 * For one sample and head, Q K' is a linear operation whose inputs are the queries and whose
 * weights are the keys. Every other product of attention has the shape of that one or of one of its
 * two gradients, so three plans serve them all. */
#ifndef STINT_BACKEND_CUDA_ATTENTION_H
#define STINT_BACKEND_CUDA_ATTENTION_H

#include "backend/cuda/kernels/heads.h"
#include "backend/cuda/product/product.h"

enum {
    ATTENTION_PRODUCTS = 3
};

static inline bool op_is_attention(const struct op *op)
{
    return op->kind == OP_ATTENTION || op->kind == OP_ATTENTION_BACK;
}

/* Fills in the products that the operation needs, and leaves any other as it is. */
void attention_products(const struct op *op, struct op parts[ATTENTION_PRODUCTS]);

/* As products_run(). The operation's products begin at `first_product`, and the call's workspace is
 * as heads_workspace() asks. */
int attention_queue(const struct kernel_call *call, struct products *products, size_t first_product,
                    int worker, struct error *error);

#endif
