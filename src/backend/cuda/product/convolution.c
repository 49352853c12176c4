/* Convolutions, through cuDNN's graph API. A choice is {"engine": 49, "knobs": [[2, 5], ...]}: the
 * engine's index, and the type and value of each of its knobs. */
#include "backend/cuda/product/graph.h"
#include "backend/cuda/product/runtime.h"

#include <stdlib.h>
#include <string.h>

cudaError_t kernel_convert(cudaStream_t stream, void *to, enum element to_element, const void *from,
                           enum element from_element, size_t count);

/* Room for more than these headers know of, which a newer library may have. */
enum {
    MOST_KNOBS = 64,
    MOST_NOTES = 32,
    MOST_CONFIGS = 64
};

struct convolutions {
    struct provider base;
    cudnnHandle_t *handles;          /* one for each worker; all NULL for a described device */
    cudnnBackendDescriptor_t device; /* NULL unless it is described */
    struct pool pool;                /* which holds that */
};

struct convolution {
    struct plan base;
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
        const struct attribute text = {CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                       (int64_t)strlen(described_device), described_device};

        self->pool.error = error;
        self->device = pool_make(&self->pool, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &text, 1,
                                 "read the device's description");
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

static cudnnBackendDescriptor_t make_graph(struct pool *pool, const struct convolutions *self,
                                           const struct op *op)
{
    return graph_make(pool, op, precision_element(self->base.precision), self->handles[0]);
}

/* NULL for lack of memory. */
static json_t *read_knobs(struct pool *pool, cudnnBackendDescriptor_t config)
{
    cudnnBackendDescriptor_t knobs[MOST_KNOBS];
    const int64_t count = pool_get_parts(pool, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                         CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, MOST_KNOBS, knobs);
    json_t *pairs = json_array();

    for (int64_t index = 0; index < count; index++) {
        cudnnBackendKnobType_t type = 0;
        int64_t value = 0;

        pool_get(pool, knobs[index], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1,
                 &type);
        pool_get(pool, knobs[index], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, 1,
                 &value);
        if (json_array_append_new(pairs, json_pack("[i, I]", (int)type, (json_int_t)value)) != 0) {
            json_decref(pairs);
            return NULL;
        }
    }
    return pairs;
}

static void append_choice(struct pool *pool, cudnnBackendDescriptor_t config, json_t *choices)
{
    cudnnBackendDescriptor_t engine;
    int64_t index = 0;

    pool_get_parts(pool, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1,
                   &engine);
    pool_get(pool, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index);

    json_t *choice =
        json_pack("{s:I, s:o}", "engine", (json_int_t)index, "knobs", read_knobs(pool, config));

    if (pool->outcome != OUTCOME_DONE)
        json_decref(choice);
    else if (json_array_append_new(choices, choice) != 0)
        pool->outcome = error_plan_memory(pool->error);
}

static enum outcome consult(const struct convolutions *self, const struct op *op,
                            cudnnBackendHeurMode_t mode, json_t *choices, struct error *error)
{
    struct pool pool = {.error = error};
    cudnnBackendDescriptor_t graph = make_graph(&pool, self, op);
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph),
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
        attribute_link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, &self->device),
    };
    cudnnBackendDescriptor_t heuristics =
        pool_make(&pool, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes, COUNT_OF(attributes),
                  "suggest engines");
    cudnnBackendDescriptor_t configs[MOST_CONFIGS];
    const int64_t count = pool_get_parts(&pool, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                         CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, MOST_CONFIGS, configs);

    for (int64_t index = 0; index < count; index++)
        append_choice(&pool, configs[index], choices);
    return pool_drain(&pool);
}

/* Either list may be refused, or hold nothing that suits, while the other will do. */
static int offer(const struct provider *provider, const struct op *op, json_t *choices,
                 struct error *error)
{
    const struct convolutions *self = (const struct convolutions *)provider;
    enum outcome outcome = consult(self, op, CUDNN_HEUR_MODE_A, choices, error);

    if (outcome != OUTCOME_FAILED)
        outcome = consult(self, op, CUDNN_HEUR_MODE_FALLBACK, choices, error);
    if (outcome == OUTCOME_REFUSED && json_array_size(choices) > 0)
        return 0;
    return outcome == OUTCOME_DONE ? 0 : -1;
}

/* What is wrong with an engine that has this note, or NULL. */
static const char *objection(const struct provider *provider, cudnnBackendNumericalNote_t note)
{
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return provider->exact ? "does not repeat its results" : NULL;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: /* on fp32 tensors, the only sign of TF32 */
        return provider->precision == PRECISION_FP32 ? "multiplies in TF32" : NULL;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
        return "narrows its inputs";
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
        return "does not sum in fp32";
    default:
        return NULL;
    }
}

static cudnnBackendDescriptor_t make_engine(struct pool *pool, const struct convolutions *self,
                                            const struct op *op, int64_t index)
{
    cudnnBackendDescriptor_t graph = make_graph(pool, self, op);
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, &graph),
        {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index},
        attribute_link(CUDNN_ATTR_ENGINE_DEVICEPROP, &self->device),
    };
    cudnnBackendDescriptor_t engine = pool_make(pool, CUDNN_BACKEND_ENGINE_DESCRIPTOR, attributes,
                                                COUNT_OF(attributes), "use the engine");
    cudnnBackendNumericalNote_t notes[MOST_NOTES];
    const int64_t count = pool_get(pool, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                   CUDNN_TYPE_NUMERICAL_NOTE, MOST_NOTES, notes);

    for (int64_t note = 0; note < MIN_OF(count, MOST_NOTES); note++) {
        const char *fault = objection(&self->base, notes[note]);

        if (fault)
            pool->outcome = outcome_refused(pool->error, "engine %d %s", (int)index, fault);
    }
    return engine;
}

static cudnnBackendDescriptor_t make_knob(struct pool *pool, json_t *pair)
{
    int number = 0;
    json_int_t setting = 0;

    if (pool->outcome == OUTCOME_DONE && json_unpack(pair, "[i, I!]", &number, &setting) != 0)
        pool->outcome = outcome_refused(pool->error, "a knob is not a type and a value");

    const cudnnBackendKnobType_t type = number;
    const int64_t value = setting;
    const struct attribute attributes[] = {
        {CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type},
        {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, 1, &value},
    };

    return pool_make(pool, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, attributes, COUNT_OF(attributes),
                     "set a knob");
}

static cudnnBackendDescriptor_t make_config(struct pool *pool, cudnnBackendDescriptor_t engine,
                                            const json_t *pairs)
{
    const size_t count = json_array_size(pairs);
    cudnnBackendDescriptor_t knobs[MOST_KNOBS];
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_ENGINECFG_ENGINE, &engine),
        {CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR, (int64_t)count, knobs},
    };

    for (size_t index = 0; index < count; index++)
        knobs[index] = make_knob(pool, json_array_get(pairs, index));
    return pool_make(pool, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, attributes, COUNT_OF(attributes),
                     "configure the engine");
}

static size_t staging_bytes(const struct op *op, enum precision precision)
{
    const struct operand_form weight = shape_tensor(op, TENSOR_WEIGHT, precision);
    const enum element computed = precision_element(precision);

    if (weight.element == computed)
        return 0;
    return ROUND_UP(weight.count * element_bytes(computed), OP_ALIGNMENT);
}

static enum outcome build(struct plan *plan, json_t *choice, struct error *error)
{
    const struct convolutions *provider = (const struct convolutions *)plan->provider;
    struct convolution *self = (struct convolution *)plan;
    struct pool *pool = &self->pool;
    json_int_t index;
    json_t *knobs;

    if (json_unpack(choice, "{s:I, s:o}", "engine", &index, "knobs", &knobs) != 0 ||
        !json_is_array(knobs) || json_array_size(knobs) > MOST_KNOBS)
        return outcome_refused(error, "it is not an engine with its knobs");

    pool->error = error;

    cudnnBackendDescriptor_t engine = make_engine(pool, provider, plan->op, index);
    cudnnBackendDescriptor_t config = make_config(pool, engine, knobs);
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &config),
        attribute_link(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, &provider->device),
    };
    int64_t workspace_bytes = 0;

    self->execution = pool_make(pool, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes,
                                COUNT_OF(attributes), "build the plan");
    pool_get(pool, self->execution, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
             &workspace_bytes);

    self->staging_bytes = staging_bytes(plan->op, provider->base.precision);
    plan->workspace_bytes = self->staging_bytes + (size_t)workspace_bytes;
    return pool->outcome;
}

static void discard(struct plan *plan)
{
    pool_drain(&((struct convolution *)plan)->pool);
}

static enum outcome execute(const struct convolution *self, const struct call *call,
                            struct error *error)
{
    const struct convolutions *provider = (const struct convolutions *)self->base.provider;
    cudnnHandle_t handle = provider->handles[call->worker];
    struct pool pool = {.error = error};
    cudnnBackendDescriptor_t tensors = graph_bind(&pool, call);

    if (pool.outcome == OUTCOME_DONE)
        pool.outcome =
            cudnn_check(cudnn.cudnnSetStream(handle, call->stream), "use the stream", error);
    if (pool.outcome == OUTCOME_DONE)
        pool.outcome = cudnn_check(cudnn.cudnnBackendExecute(handle, self->execution, tensors),
                                   "run the convolution", error);
    return pool_drain(&pool);
}

static enum outcome run(const struct plan *plan, const struct call *call, struct error *error)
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
