/* Convolutions and fused attention, through cuDNN's graph API. */
#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/product/engine.h"
#include "backend/cuda/product/operation.h"
#include "backend/cuda/product/runtime.h"
#include "backend/cuda/product/sdpa_graph.h"

#include <stdlib.h>

/* Up to 9.15.0, attention's gradient can be NaN unless the tokens are a multiple of 128. */
#define OLDEST_FOR_ATTENTION 91501

/* Before this, NVIDIA promises no gradient of attention that repeats its bits on a B200. */
#define OLDEST_FOR_BLACKWELL 91801

struct handles {
    struct provider base;
    cudnnHandle_t *handles;          /* one for each worker; all NULL for a described device */
    cudnnBackendDescriptor_t device; /* NULL unless it is described */
    struct pool pool;                /* which holds that */
};

struct execution {
    struct product_plan base;
    struct pool pool;
    cudnnBackendDescriptor_t execution;

    /* This much of the start of the workspace is not cuDNN's own. It has no engine that makes an
     * fp32 DWEIGHT from 16-bit tensors, so it writes a 16-bit one there, which is widened.
     * Attention's gradient has a tensor there too. */
    size_t staging_bytes;
};

static int open_provider(struct provider *provider, const char *described_device,
                         struct error *error)
{
    struct handles *self = (struct handles *)provider;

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
    struct handles *self = (struct handles *)provider;

    for (int worker = 0; self->handles && worker < provider->workers; worker++)
        if (self->handles[worker])
            cudnn.cudnnDestroy(self->handles[worker]);
    free(self->handles);
    pool_drain(&self->pool);
}

static struct engine_request request_for(const struct provider *provider, const struct op *op)
{
    const struct handles *self = (const struct handles *)provider;

    return (struct engine_request){.op = op,
                                   .precision = provider->precision,
                                   .exact = provider->exact,
                                   .handle = self->handles[0],
                                   .device = self->device};
}

/* Why not to trust a plan for that attention here, or NULL. */
static const char *attention_objection(const struct provider *provider, const struct op *op)
{
    if (!shape_is_attention(op))
        return NULL;
    if (cudnn.cudnnGetVersion() < OLDEST_FOR_ATTENTION)
        return "that needs cuDNN 9.15.1 or later";

    const struct sdpa sdpa = sdpa_of(op);
    const bool is_blackwell = provider->capability == 10 || provider->capability == 11;

    /* As NVIDIA's front end has it. */
    if (sdpa.back && sdpa.depth > 128 && provider->capability != 9)
        return "on this GPU, its heads may have at most 128 channels";
    if (sdpa.back && provider->exact && is_blackwell &&
        cudnn.cudnnGetVersion() < OLDEST_FOR_BLACKWELL)
        return "on this GPU, that needs cuDNN 9.18.1 or later";
    return NULL;
}

/* Either list may be refused, or hold nothing that suits, while the other will do. */
static enum outcome offer(const struct provider *provider, const struct op *op, json_t *choices,
                          struct error *error)
{
    const char *objection = attention_objection(provider, op);

    if (objection)
        return outcome_refused(error, "%s", objection);

    const struct engine_request request = request_for(provider, op);
    enum outcome outcome = engine_suggest(&request, CUDNN_HEUR_MODE_A, choices, error);

    if (outcome != OUTCOME_FAILED)
        outcome = engine_suggest(&request, CUDNN_HEUR_MODE_FALLBACK, choices, error);
    return outcome == OUTCOME_REFUSED && json_array_size(choices) > 0 ? OUTCOME_DONE : outcome;
}

static size_t staging_bytes(const struct op *op, enum precision precision)
{
    if (shape_is_attention(op)) {
        const struct sdpa sdpa = sdpa_of(op);

        return sdpa.back ? sdpa_row_bytes(&sdpa) : 0;
    }

    const struct operand_form weight = shape_tensor(op, TENSOR_WEIGHT, precision);
    const enum element computed = precision_element(precision);

    if (weight.element == computed)
        return 0;
    return ROUND_UP(weight.count * element_bytes(computed), OP_ALIGNMENT);
}

/* An engine for attention's gradient has no note if it sums with atomics. One that does not keeps
 * the scores in its workspace instead. */
static bool may_use_atomics(const struct op *op, int64_t workspace_bytes)
{
    if (!shape_is_attention(op))
        return false;

    const struct sdpa sdpa = sdpa_of(op);
    const int64_t heads = sdpa.call_samples * sdpa_heads(&sdpa, TENSOR_QUERIES, sdpa.call_groups);

    return sdpa.back &&
           workspace_bytes < heads * sdpa.tokens * sdpa.tokens * (int64_t)sizeof(uint16_t);
}

static enum outcome build(struct product_plan *plan, json_t *choice, struct error *error)
{
    const struct engine_request request = request_for(plan->provider, plan->op);
    struct execution *self = (struct execution *)plan;
    int64_t workspace_bytes = 0;

    self->pool.error = error;
    self->execution = engine_plan(&self->pool, &request, choice);
    pool_get(&self->pool, self->execution, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
             CUDNN_TYPE_INT64, 1, &workspace_bytes);

    self->staging_bytes = staging_bytes(plan->op, request.precision);
    plan->workspace_bytes = self->staging_bytes + (size_t)workspace_bytes;
    if (self->pool.outcome == OUTCOME_DONE && request.exact &&
        may_use_atomics(plan->op, workspace_bytes))
        return outcome_refused(error, "its engine may not repeat its results");
    return self->pool.outcome;
}

static void discard(struct product_plan *plan)
{
    pool_drain(&((struct execution *)plan)->pool);
}

/* With tensors that were bound in the pool, which this drains. */
static enum outcome execute(const struct execution *self, const struct call *call,
                            struct pool *pool, cudnnBackendDescriptor_t tensors)
{
    const struct handles *provider = (const struct handles *)self->base.provider;
    cudnnHandle_t handle = provider->handles[call->worker];
    const char *action =
        shape_is_attention(self->base.op) ? "run attention" : "run the convolution";

    if (pool->outcome == OUTCOME_DONE)
        pool->outcome =
            cudnn_check(cudnn.cudnnSetStream(handle, call->stream), "use the stream", pool->error);
    if (pool->outcome == OUTCOME_DONE)
        pool->outcome = cudnn_check(cudnn.cudnnBackendExecute(handle, self->execution, tensors),
                                    action, pool->error);
    return pool_drain(pool);
}

/* Operations that share a plan may differ in their scale. */
static enum outcome attend(const struct execution *self, const struct call *call,
                           struct error *error)
{
    struct sdpa sdpa = sdpa_of(self->base.op);
    struct pool pool = {.error = error};

    if (sdpa.causal)
        sdpa.scale = call->scale;
    for (int64_t sample = 0; sample < sdpa.samples; sample += sdpa.call_samples)
        for (int64_t group = 0; group < sdpa.groups; group += sdpa.call_groups)
            execute(self, call, &pool, sdpa_bind(&pool, &sdpa, call, sample, group));
    return pool.outcome;
}

/* cuDNN adds to what the result holds, so a SKIP that lies elsewhere is copied there first. */
static int place_skip(const struct product_plan *plan, const struct call *call, struct error *error)
{
    const struct operand_form form = shape_tensor(plan->op, TENSOR_SKIP, plan->provider->precision);
    const void *skip = call->tensors[TENSOR_SKIP];
    void *result = call->tensors[shape_result(plan->op)];

    if (form.count == 0 || skip == result)
        return 0;
    return runtime_check(cudaMemcpyAsync(result, skip, form.count * element_bytes(form.element),
                                         cudaMemcpyDeviceToDevice, call->stream),
                         "copy what a convolution adds to", error);
}

static enum outcome convolve(const struct execution *self, const struct call *call,
                             struct error *error)
{
    const struct product_plan *plan = &self->base;
    const enum precision precision = plan->provider->precision;
    struct pool pool = {.error = error, .outcome = place_skip(plan, call, error)};
    struct call staged = *call;

    if (self->staging_bytes == 0)
        return execute(self, call, &pool, operation_bind(&pool, call));

    staged.tensors[TENSOR_WEIGHT] = call->workspace;
    staged.workspace = (char *)call->workspace + self->staging_bytes;

    const enum outcome outcome = execute(self, call, &pool, operation_bind(&pool, &staged));

    if (outcome != OUTCOME_DONE)
        return outcome;
    return runtime_check(kernel_convert(call->stream, call->tensors[TENSOR_WEIGHT], ELEMENT_F32,
                                        call->workspace, precision_element(precision),
                                        shape_tensor(plan->op, TENSOR_WEIGHT, precision).count),
                         "widen a gradient", error);
}

static enum outcome run(const struct product_plan *plan, const struct call *call,
                        struct error *error)
{
    const struct execution *self = (const struct execution *)plan;

    return (shape_is_attention(plan->op) ? attend : convolve)(self, call, error);
}

const struct provider_type cudnn_provider = {
    .name = "cuDNN",
    .file = CUDNN_FILE,
    .provider_size = sizeof(struct handles),
    .plan_size = sizeof(struct execution),
    .load = cudnn_load,
    .open = open_provider,
    .close = close_provider,
    .offer = offer,
    .build = build,
    .discard = discard,
    .run = run,
};
