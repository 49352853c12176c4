/* Convolutions, through cuDNN's graph API. */
#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/product/engine.h"
#include "backend/cuda/product/operation.h"
#include "backend/cuda/product/runtime.h"

#include <stdlib.h>

struct convolutions {
    struct provider base;
    cudnnHandle_t *handles;          /* one for each worker; all NULL for a described device */
    cudnnBackendDescriptor_t device; /* NULL unless it is described */
    struct pool pool;                /* which holds that */
};

struct convolution {
    struct product_plan base;
    struct pool pool;
    cudnnBackendDescriptor_t execution;

    /* cuDNN has no engine that makes an fp32 DWEIGHT from 16-bit tensors. It then writes a 16-bit
     * one in this much of the start of the workspace, which is widened. Otherwise 0. */
    size_t staging_bytes;
};

static int open_provider(struct provider *provider, const char *described_device,
                         struct error *error)
{
    struct convolutions *self = (struct convolutions *)provider;

    self->handles = memory_allocate(provider->workers, sizeof(cudnnHandle_t), error);
    if (!self->handles)
        return -1;

    if (described_device) {
        self->pool.error = error;
        self->device = engine_describe_device(&self->pool, described_device);
        return self->pool.outcome == OUTCOME_DONE ? 0 : -1;
    }

    for (int worker = 0; worker < provider->workers; worker++) {
        cudnnHandle_t handle;

        if (cudnn_check(cudnn.cudnnCreate(&handle), "start", error) != OUTCOME_DONE)
            return -1;
        self->handles[worker] = handle;
    }
    return 0;
}

static void close_provider(struct provider *provider)
{
    struct convolutions *self = (struct convolutions *)provider;

    for (int worker = 0; self->handles && worker < provider->workers; worker++)
        if (self->handles[worker])
            cudnn.cudnnDestroy(self->handles[worker]);
    free(self->handles);
    pool_drain(&self->pool);
}

static struct engine_request request_for(const struct provider *provider, const struct op *op)
{
    const struct convolutions *self = (const struct convolutions *)provider;

    return (struct engine_request){.op = op,
                                   .precision = provider->precision,
                                   .exact = provider->exact,
                                   .handle = self->handles[0],
                                   .device = self->device};
}

/* Either list may be refused, or hold nothing that suits, while the other will do. */
static int offer(const struct provider *provider, const struct op *op, json_t *choices,
                 struct error *error)
{
    const struct engine_request request = request_for(provider, op);
    enum outcome outcome = engine_suggest(&request, CUDNN_HEUR_MODE_A, choices, error);

    if (outcome != OUTCOME_FAILED)
        outcome = engine_suggest(&request, CUDNN_HEUR_MODE_FALLBACK, choices, error);
    if (outcome == OUTCOME_REFUSED && json_array_size(choices) > 0)
        return 0;
    return outcome == OUTCOME_DONE ? 0 : -1;
}

static size_t staging_bytes(const struct op *op, enum precision precision)
{
    const struct operand_form weight = shape_tensor(op, TENSOR_WEIGHT, precision);
    const enum element computed = precision_element(precision);

    if (weight.element == computed)
        return 0;
    return ROUND_UP(weight.count * element_bytes(computed), OP_ALIGNMENT);
}

static enum outcome build(struct product_plan *plan, json_t *choice, struct error *error)
{
    const struct engine_request request = request_for(plan->provider, plan->op);
    struct convolution *self = (struct convolution *)plan;
    int64_t workspace_bytes = 0;

    self->pool.error = error;
    self->execution = engine_plan(&self->pool, &request, choice);
    pool_get(&self->pool, self->execution, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
             CUDNN_TYPE_INT64, 1, &workspace_bytes);

    self->staging_bytes = staging_bytes(plan->op, request.precision);
    plan->workspace_bytes = self->staging_bytes + (size_t)workspace_bytes;
    return self->pool.outcome;
}

static void discard(struct product_plan *plan)
{
    pool_drain(&((struct convolution *)plan)->pool);
}

static enum outcome execute(const struct convolution *self, const struct call *call,
                            struct error *error)
{
    const struct convolutions *provider = (const struct convolutions *)self->base.provider;
    cudnnHandle_t handle = provider->handles[call->worker];
    struct pool pool = {.error = error};
    cudnnBackendDescriptor_t tensors = operation_bind(&pool, call);

    if (pool.outcome == OUTCOME_DONE)
        pool.outcome =
            cudnn_check(cudnn.cudnnSetStream(handle, call->stream), "use the stream", error);
    if (pool.outcome == OUTCOME_DONE)
        pool.outcome = cudnn_check(cudnn.cudnnBackendExecute(handle, self->execution, tensors),
                                   "run the convolution", error);
    return pool_drain(&pool);
}

static enum outcome run(const struct product_plan *plan, const struct call *call,
                        struct error *error)
{
    const struct convolution *self = (const struct convolution *)plan;
    const enum precision precision = plan->provider->precision;
    struct call staged = *call;

    if (self->staging_bytes == 0)
        return execute(self, call, error);

    staged.tensors[TENSOR_WEIGHT] = call->workspace;
    staged.workspace = (char *)call->workspace + self->staging_bytes;

    const enum outcome outcome = execute(self, &staged, error);

    if (outcome != OUTCOME_DONE)
        return outcome;
    return runtime_check(kernel_convert(call->stream, call->tensors[TENSOR_WEIGHT], ELEMENT_F32,
                                        call->workspace, precision_element(precision),
                                        shape_tensor(plan->op, TENSOR_WEIGHT, precision).count),
                         "widen a gradient", error);
}

const struct provider_type convolution_provider = {
    .name = "cuDNN",
    .file = CUDNN_FILE,
    .provider_size = sizeof(struct convolutions),
    .plan_size = sizeof(struct convolution),
    .load = cudnn_load,
    .open = open_provider,
    .close = close_provider,
    .offer = offer,
    .build = build,
    .discard = discard,
    .run = run,
};
