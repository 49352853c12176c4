/* Attention and its gradient as cuDNN operation graphs, and the binding of their tensors to memory.
 *
 * cuDNN's fused engines recognise only certain graphs, which its documentation and its front end
 * lay down. An equivalent one, even without a factor of 1, may have no engine. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_SDPA_GRAPH_H
#define STINT_BACKEND_CUDA_PRODUCT_SDPA_GRAPH_H

#include "backend/cuda/product/descriptor.h"
#include "backend/cuda/product/sdpa.h"

/* For one call. `handle` is NULL for a described device. */
cudnnBackendDescriptor_t sdpa_graph(struct pool *pool, const struct sdpa *sdpa,
                                    enum element element, cudnnHandle_t handle);

/* For the call that begins at that sample and group. `sdpa` outlives the result. A gradient takes
 * the first sdpa_row_bytes() of the workspace, and leaves cuDNN the rest. */
cudnnBackendDescriptor_t sdpa_bind(struct pool *pool, const struct sdpa *sdpa,
                                   const struct call *call, int64_t sample, int64_t group);

#endif
