/* The tensors that a product of cuDNN's or cuBLASLt's may have. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_TENSOR_H
#define STINT_BACKEND_CUDA_PRODUCT_TENSOR_H

#define PRODUCT_ALIGNMENT 128 /* bytes */

/* Whichever way a product runs, one of its first three tensors is its result. All are of the
 * activations' type, except DWEIGHT and SAVED, which are fp32.
 *
 * A linear operation with `heads` is attention's: a batch of products, one for each row of pixels,
 * each with weights of its own. Its DWEIGHT is of the activations' type too, but its Y is fp32.
 *
 * An OP_MATMUL's ARGUMENTs take the places of X and WEIGHT, and are aligned as they lie. So are
 * fused attention's tensors. The others are aligned to PRODUCT_ALIGNMENT. */
enum product_tensor {
    TENSOR_X,      /* X or DX */
    TENSOR_WEIGHT, /* DWEIGHT, or a copy of WEIGHT in the activations' type */
    TENSOR_Y,      /* Y or DY */
    PLAIN_TENSORS,

    /* An epilogue's. */
    TENSOR_BIAS = PLAIN_TENSORS,
    TENSOR_SKIP,
    TENSOR_GATED,

    /* Fused attention has these, and its gradient has the rest too. */
    TENSOR_QUERIES,
    TENSOR_KEYS,
    TENSOR_VALUES,
    TENSOR_OUTPUT,
    TENSOR_SAVED,
    TENSOR_DQUERIES,
    TENSOR_DKEYS,
    TENSOR_DVALUES,
    TENSOR_DOUTPUT,
    TENSOR_COUNT
};

#endif
