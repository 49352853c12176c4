/* cuDNN's engines for a convolution or for attention. A choice is {"engine": 49, "knobs": [[2, 5],
 * ...]}: the engine's index, and the type and value of each of its knobs. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_ENGINE_H
#define STINT_BACKEND_CUDA_PRODUCT_ENGINE_H

#include "backend/cuda/product/descriptor.h"

/* What an engine is wanted for. One of the last two is NULL. */
struct engine_request {
    const struct op *op;
    enum precision precision;
    bool exact;
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t device; /* from engine_describe_device() */
};

cudnnBackendDescriptor_t engine_describe_device(struct pool *pool, const char *json);

/* Appends the choices that these heuristics suggest, in their order, fit or not. */
enum outcome engine_suggest(const struct engine_request *request, cudnnBackendHeurMode_t mode,
                            json_t *choices, struct error *error);

/* An execution plan. Refuses as a provider's build() does. */
cudnnBackendDescriptor_t engine_plan(struct pool *pool, const struct engine_request *request,
                                     json_t *choice);

#endif
