/* An operation that one of NVIDIA's libraries computes, or helps to, as it is about to be queued.
 */
#ifndef STINT_BACKEND_CUDA_LIBRARY_CALL_H
#define STINT_BACKEND_CUDA_LIBRARY_CALL_H

#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/product/product.h"

/* The part of the state that holds the products' weights and biases. In bf16 and fp16 a program
 * keeps a copy of all of it in that type, gaps included, which one launch renews. */
struct weights_copy {
    size_t offset; /* in the state, in bytes */
    size_t count;  /* 0 if no copy is kept */
    char *memory;
};

struct library_call {
    struct kernel_call kernel; /* whose workspace is as the operation's row of the table asks */
    struct products *products;
    const struct weights_copy *weights;
    size_t index; /* in the program, of an operation that has this one's plans */
    int worker;
    bool fused; /* it takes the plan of its PART_FUSED */
};

/* product_op.c: a convolution, a linear operation or an OP_MATMUL, with any epilogue. */
kernel_workspace product_op_workspace;
int product_op_queue(const struct library_call *call, struct error *error);

/* attention.c: any kind of attention, or its gradient. */
int attention_queue(const struct library_call *call, struct error *error);

static inline int library_call_queue(const struct library_call *call, struct error *error)
{
    return (shape_is_attention(call->kernel.op) ? attention_queue : product_op_queue)(call, error);
}

/* Queues one of the operation's parts. */
static inline int library_call_run(const struct library_call *call, int part,
                                   const struct product_operands *operands, struct error *error)
{
    return products_run(call->products, call->index, part, call->worker, call->kernel.stream,
                        operands, error);
}

#endif
