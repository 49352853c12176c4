/* A program's products: its convolutions and fused attention, through cuDNN, and its matrix
 * products, through cuBLASLt. Everything here acts on the calling thread's current device. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_PRODUCT_H
#define STINT_BACKEND_CUDA_PRODUCT_PRODUCT_H

#include "backend/cuda/product/options.h"
#include "backend/cuda/product/parts.h"
#include "backend/cuda/product/shape.h"
#include "base/error.h"

#include <cuda_runtime_api.h>

/* Device memory for the tensors that a product has. */
struct product_operands {
    void *tensors[TENSOR_COUNT];
};

struct products;

/* At most how much device memory products_create() takes, even for a moment, apart from the
 * libraries' own code and handles. Needs neither library. */
size_t products_bytes(const struct product_options *options);

/* Chooses a plan for each product and runs it, so that nothing is left to load or compile.
 * This allocates and waits, so no stream may be capturing. A program may have no products. */
struct products *products_create(const struct product_options *options, struct error *error);

/* Accepts NULL. Whatever was queued has finished. */
void products_destroy(struct products *products);

/* JSON that the products own; NULL if the program has none. */
const char *products_plans(const struct products *products);

/* Whether ops[op] has a plan for its PART_FUSED; and whether no earlier operation has the same. */
bool products_are_fused(const struct products *products, size_t op);
bool products_first_fused(const struct products *products, size_t op);

/* Gives that plan up for all operations that have it, with a note of the reason. */
int products_unfuse(struct products *products, size_t op, const char *reason, struct error *error);

/* Queues that one of product_parts() of ops[op] on the stream, which may be capturing: this neither
 * allocates device memory nor waits. It uses the worker's workspace, so one worker's products must
 * not overlap in time. Calls come from one thread at a time. */
int products_run(struct products *products, size_t op, int part, int worker, cudaStream_t stream,
                 const struct product_operands *operands, struct error *error);

#endif
