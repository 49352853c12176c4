/* The kernels around attention's matrix products.
 *
 * A batched product takes one stride from matrix to matrix, and uses tensor cores well only if each
 * row is a multiple of 16 bytes. So X is first copied into the workspace as a dense matrix for each
 * sample and head. A row has heads_depth() elements, keys and values have op_attention_row() rows,
 * and whatever that adds is 0. */
#ifndef STINT_BACKEND_CUDA_KERNELS_HEADS_H
#define STINT_BACKEND_CUDA_KERNELS_HEADS_H

#include "backend/cuda/kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "base/memory.h"

enum heads_part {
    HEADS_QUERIES,
    HEADS_KEYS,
    HEADS_VALUES,
    HEADS_RESULT, /* Y or DY */
    HEADS_DQUERIES,
    HEADS_DKEYS,
    HEADS_DVALUES,
    HEADS_TENSORS
};

static inline int heads_depth(const struct op *op)
{
    return ROUND_UP(op->out.channels / op->heads, 8);
}

kernel_workspace heads_workspace;

/* Aligned to OP_ALIGNMENT. */
void *heads_tensor(const struct kernel_call *call, enum heads_part part);

kernel_launcher kernel_split_heads; /* from X and, for the gradient, DY */
kernel_launcher kernel_merge_heads; /* into Y or DX */

/* From Q K' at the start of WORK to ATTENTION and, unless it is for the gradient, [SAVED]. */
kernel_launcher kernel_attention_softmax;

/* From ATTENTION's gradient, at the start of WORK, to that of Q K', in the rest of it. */
kernel_launcher kernel_attention_softmax_back;

#ifdef __cplusplus
}
#endif

#endif
