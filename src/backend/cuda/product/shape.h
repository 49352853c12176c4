/* What follows from a product's shape alone, whichever library computes it. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_SHAPE_H
#define STINT_BACKEND_CUDA_PRODUCT_SHAPE_H

#include "backend/cuda/product/tensor.h"
#include "backend/op.h"

/* What cuBLAS's manual recommends from Hopper on. */
#define SHAPE_MIN_WORKSPACE ((size_t)32 << 20)

/* Products with equal keys share a plan. Runs store keys, so they do not change. */
struct shape_key {
    char text[384];
};

/* How many matrices each of a linear operation's tensors is. */
static inline int shape_batch(const struct op *op)
{
    return op->heads > 0 ? op->in.samples * op->heads : 1;
}

static inline bool shape_is_attention(const struct op *op)
{
    return op->kind == OP_ATTENTION || op->kind == OP_ATTENTION_BACK ||
           op->kind == OP_CAUSAL_ATTENTION || op->kind == OP_CAUSAL_ATTENTION_BACK;
}

/* Whether the product does in one call what can also be done in several. */
static inline bool shape_is_fused(const struct op *op)
{
    return shape_is_attention(op) || op_has(op, ROLE_BIAS) || op_has(op, ROLE_SKIP);
}

struct shape_key shape_key(const struct op *op, enum precision precision);

/* The tensor that the product writes, unless it is fused attention. */
enum product_tensor shape_result(const struct op *op);

/* From its first element to its last; of none, if the product lacks that tensor. */
struct operand_form shape_tensor(const struct op *op, enum product_tensor tensor,
                                 enum precision precision);

/* Rounded up to OP_ALIGNMENT. */
size_t shape_bytes(const struct op *op, enum product_tensor tensor, enum precision precision);

/* The most workspace that a plan may take. It bears on the choice of plan, and so on the bits:
 * neither free memory nor the number of workers may enter into it. */
size_t shape_workspace_limit(const struct op *op, enum precision precision);

#endif
