/* What every graph of cuDNN's has: tensors, the list of its operations, and their memory. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_DESCRIBE_H
#define STINT_BACKEND_CUDA_PRODUCT_DESCRIBE_H

#include "backend/cuda/product/descriptor.h"

enum {
    DESCRIBED_RANK = 4
};

enum tensor_home {
    HOME_DEVICE,
    HOME_HOST, /* a scalar, which is read when the plan is queued */
    HOME_NONE  /* it passes from one operation to the next; "virtual", to cuDNN */
};

struct described_tensor {
    int64_t id;
    cudnnDataType_t type;
    enum tensor_home home;
    int64_t alignment; /* in bytes */
    int64_t dimensions[DESCRIBED_RANK];
    int64_t strides[DESCRIBED_RANK];
};

cudnnDataType_t describe_element(enum element element);
cudnnBackendDescriptor_t describe_tensor(struct pool *pool, const struct described_tensor *tensor);

/* `handle` is NULL for a described device. */
cudnnBackendDescriptor_t describe_graph(struct pool *pool,
                                        const cudnnBackendDescriptor_t *operations, int count,
                                        cudnnHandle_t handle);

/* A variant pack, in cuDNN's words: the memory of the tensors that have those ids. */
cudnnBackendDescriptor_t describe_memory(struct pool *pool, const int64_t *ids, void *const *memory,
                                         int count, void *workspace);

#endif
