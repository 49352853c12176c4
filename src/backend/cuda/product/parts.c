#include "backend/cuda/product/parts.h"

#include "backend/cuda/kernels/heads.h"
#include "backend/cuda/product/gemm.h"
#include "backend/cuda/product/sdpa.h"
#include "backend/cuda/product/shape.h"

static int attention_parts(const struct op *op, struct op parts[MAX_PARTS])
{
    static const enum op_kind kinds[] = {[PART_SCORES] = OP_LINEAR,
                                         [PART_LIKE_QUERIES] = OP_LINEAR_DATA,
                                         [PART_LIKE_KEYS] = OP_LINEAR_WEIGHTS};
    const int count = op->kind == OP_ATTENTION ? PART_LIKE_KEYS : PART_FUSED;
    const int tokens = (int)extent_area(op->in);

    for (int part = 0; part < count; part++)
        parts[part] = (struct op){
            .kind = kinds[part],
            .layer = op->layer,
            .in = {op->in.samples, op->heads, tokens, heads_depth(op)},
            .out = {op->in.samples, op->heads, tokens, (int)op_attention_row(op)},
            .heads = op->heads,
        };
    return count;
}

static int plain_parts(const struct op *op, struct op parts[MAX_PARTS])
{
    if (op->kind == OP_ATTENTION || op->kind == OP_ATTENTION_BACK)
        return attention_parts(op, parts);
    if (!op_has_weights(op) && !(op->kind == OP_MATMUL && gemm_of_matmul(op).calls > 0))
        return 0;

    struct operand *operands = parts[0].operands;

    parts[0] = *op;
    operands[ROLE_BIAS] = operands[ROLE_SKIP] = operands[ROLE_GATED] = (struct operand){0};
    return 1;
}

int product_parts(const struct op *op, struct op parts[MAX_PARTS])
{
    int count = plain_parts(op, parts);

    if (shape_is_attention(op) ? sdpa_suits(op) : count > 0 && shape_is_fused(op))
        parts[count++] = *op;
    return count;
}
