/* Attention as cuDNN fuses it, under the name of scaled dot-product attention: its sizes, where its
 * tensors lie, and the calls that it is cut into. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_SDPA_H
#define STINT_BACKEND_CUDA_PRODUCT_SDPA_H

#include "backend/cuda/product/tensor.h"
#include "backend/op.h"

#define SDPA_ALIGNMENT 16 /* bytes, of each row of each tensor in each call */

/* In cuDNN's order. A head's channels come last, and are dense. */
enum {
    SDPA_SAMPLE,
    SDPA_HEAD,
    SDPA_TOKEN,
    SDPA_AXES
};

struct sdpa {
    bool causal;
    bool back;
    float scale;
    int64_t samples;
    int64_t tokens;
    int64_t heads;  /* of queries */
    int64_t groups; /* heads of keys and values */
    int64_t depth;
    int64_t strides[TENSOR_COUNT][SDPA_AXES]; /* in elements */

    /* The gradient that repeats its bits keeps a number for each score in its workspace, so one
     * call takes only this many samples and groups. They divide the whole. */
    int64_t call_samples;
    int64_t call_groups;
};

/* Whether to ask cuDNN for a plan for an operation of attention, or its gradient. */
bool sdpa_suits(const struct op *op);

struct sdpa sdpa_of(const struct op *op);

static inline bool sdpa_has(const struct sdpa *sdpa, enum product_tensor tensor)
{
    return tensor >= TENSOR_QUERIES && (sdpa->back || tensor <= TENSOR_SAVED);
}

/* How many heads a tensor has for so many groups. */
int64_t sdpa_heads(const struct sdpa *sdpa, enum product_tensor tensor, int64_t groups);

/* The elements from a tensor's first to its last, over all calls. */
size_t sdpa_span(const struct sdpa *sdpa, enum product_tensor tensor);

/* Where a tensor begins in a running operation, in device memory. */
void *sdpa_address(const struct op *op, enum product_tensor tensor,
                   const struct bindings *bindings);

/* The bytes of a float for each query of one call. A multiple of OP_ALIGNMENT. */
size_t sdpa_row_bytes(const struct sdpa *sdpa);

/* The most bytes that one call's plan should need, beside a fixed few. */
size_t sdpa_workspace(const struct sdpa *sdpa);

#endif
