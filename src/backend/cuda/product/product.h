/* A program's products: its convolutions, through cuDNN, and its linear operations, through
 * cuBLASLt. Both are loaded on demand. Everything here acts on the calling thread's current
 * device. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_PRODUCT_H
#define STINT_BACKEND_CUDA_PRODUCT_PRODUCT_H

#include "backend/backend.h"

#include <cuda_runtime_api.h>

struct product_options {
    const struct op *ops; /* the whole program's; they outlive the products */
    size_t op_count;
    enum precision precision;
    bool exact;
    bool autotune;
    int workers;           /* how many may run products at once; at least 1 */
    const char *processor; /* as in struct backend: a plan holds on that processor only */
    const char *plans;     /* from products_plans(), to choose the same; or NULL */
};

#define PRODUCT_ALIGNMENT 128

/* Device memory, aligned to that many bytes, for the three tensors of a product. Whichever way it
 * runs, one of them is the result. All are of the activations' type, except DWEIGHT: fp32.
 *
 * A linear operation with `heads` is attention's: a batch of products, one for each row of pixels,
 * each with weights of its own. Its DWEIGHT is of the activations' type too, but its Y is fp32. */
struct product_operands {
    void *x;      /* X or DX */
    void *weight; /* DWEIGHT, or a copy of WEIGHT in the activations' type */
    void *y;      /* Y or DY */
};

struct products;

static inline bool op_is_product(const struct op *op)
{
    return op->kind >= OP_CONVOLUTION && op->kind <= OP_LINEAR_WEIGHTS;
}

/* Loads both libraries, and names their versions: "cuDNN 9.19.0, cuBLASLt 13.1.0". */
int products_libraries(char *text, size_t size, struct error *error);

/* Lists the files of those of the two that cannot be loaded, and returns how many. */
int products_missing_libraries(const char **files);

/* After products_libraries(): whether products may run on several streams at once, on a GPU whose
 * compute capability has that major number. */
bool products_may_overlap(int capability);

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

/* Queues ops[op] on the stream, which may be capturing: this neither allocates device memory nor
 * waits. It uses the worker's workspace, so one worker's products must not overlap in time. Calls
 * come from one thread at a time. */
int products_run(struct products *products, size_t op, int worker, cudaStream_t stream,
                 const struct product_operands *operands, struct error *error);

#endif
