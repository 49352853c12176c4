/* A convolution as a cuDNN operation graph, and the binding of its tensors to memory. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_OPERATION_H
#define STINT_BACKEND_CUDA_PRODUCT_OPERATION_H

#include "backend/cuda/product/descriptor.h"

/* All three tensors are of this element, even DWEIGHT. With a SKIP, the convolution adds to what
 * its result holds. `handle` is NULL for a described device. */
cudnnBackendDescriptor_t operation_graph(struct pool *pool, const struct op *op,
                                         enum element element, cudnnHandle_t handle);

cudnnBackendDescriptor_t operation_bind(struct pool *pool, const struct call *call);

#endif
