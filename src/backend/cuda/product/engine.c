#include "backend/cuda/product/engine.h"

#include "backend/cuda/product/operation.h"
#include "backend/cuda/product/sdpa_graph.h"

#include <string.h>

/* Room for more than these headers know of, which a newer library may have. */
enum {
    MAX_KNOBS = 64,
    MAX_NOTES = 32,
    MAX_CONFIGS = 64
};

cudnnBackendDescriptor_t engine_describe_device(struct pool *pool, const char *json)
{
    const struct attribute text = {CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                   (int64_t)strlen(json), json};

    return pool_make(pool, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &text, 1,
                     "read the device's description");
}

static cudnnBackendDescriptor_t make_graph(struct pool *pool, const struct engine_request *request)
{
    const enum element element = precision_element(request->precision);

    if (!shape_is_attention(request->op))
        return operation_graph(pool, request->op, element, request->handle);

    const struct sdpa sdpa = sdpa_of(request->op);

    return sdpa_graph(pool, &sdpa, element, request->handle);
}

/* NULL for lack of memory. */
static json_t *read_knobs(struct pool *pool, cudnnBackendDescriptor_t config)
{
    cudnnBackendDescriptor_t knobs[MAX_KNOBS];
    const int64_t count = pool_get_parts(pool, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                         CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, MAX_KNOBS, knobs);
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

enum outcome engine_suggest(const struct engine_request *request, cudnnBackendHeurMode_t mode,
                            json_t *choices, struct error *error)
{
    struct pool pool = {.error = error};
    cudnnBackendDescriptor_t graph = make_graph(&pool, request);
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph),
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
        attribute_link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, &request->device),
    };
    cudnnBackendDescriptor_t heuristics =
        pool_make(&pool, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes, COUNT_OF(attributes),
                  "suggest engines");
    cudnnBackendDescriptor_t configs[MAX_CONFIGS];
    const int64_t count = pool_get_parts(&pool, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                         CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, MAX_CONFIGS, configs);

    for (int64_t index = 0; index < count; index++)
        append_choice(&pool, configs[index], choices);
    return pool_drain(&pool);
}

/* What is wrong with an engine that has this note, or NULL. */
static const char *objection(const struct engine_request *request, cudnnBackendNumericalNote_t note)
{
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return request->exact ? "does not repeat its results" : NULL;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: /* on fp32 tensors, the only sign of TF32 */
        return request->precision == PRECISION_FP32 ? "multiplies in TF32" : NULL;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
        return "narrows its inputs";
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
        return "does not sum in fp32";
    default:
        return NULL;
    }
}

static cudnnBackendDescriptor_t make_engine(struct pool *pool, const struct engine_request *request,
                                            int64_t index)
{
    cudnnBackendDescriptor_t graph = make_graph(pool, request);
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, &graph),
        {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index},
        attribute_link(CUDNN_ATTR_ENGINE_DEVICEPROP, &request->device),
    };
    cudnnBackendDescriptor_t engine = pool_make(pool, CUDNN_BACKEND_ENGINE_DESCRIPTOR, attributes,
                                                COUNT_OF(attributes), "use the engine");
    cudnnBackendNumericalNote_t notes[MAX_NOTES];
    const int64_t count = pool_get(pool, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                   CUDNN_TYPE_NUMERICAL_NOTE, MAX_NOTES, notes);

    for (int64_t note = 0; note < MIN_OF(count, MAX_NOTES); note++) {
        const char *fault = objection(request, notes[note]);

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
    cudnnBackendDescriptor_t knobs[MAX_KNOBS];
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_ENGINECFG_ENGINE, &engine),
        {CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR, (int64_t)count, knobs},
    };

    for (size_t index = 0; index < count; index++)
        knobs[index] = make_knob(pool, json_array_get(pairs, index));
    return pool_make(pool, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, attributes, COUNT_OF(attributes),
                     "configure the engine");
}

cudnnBackendDescriptor_t engine_plan(struct pool *pool, const struct engine_request *request,
                                     json_t *choice)
{
    json_int_t index;
    json_t *knobs;

    if (json_unpack(choice, "{s:I, s:o}", "engine", &index, "knobs", &knobs) != 0 ||
        !json_is_array(knobs) || json_array_size(knobs) > MAX_KNOBS) {
        pool->outcome = outcome_refused(pool->error, "it is not an engine with its knobs");
        return NULL;
    }

    cudnnBackendDescriptor_t config = make_config(pool, make_engine(pool, request, index), knobs);
    const struct attribute link = attribute_link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &config);

    return pool_make(pool, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &link, 1, "build the plan");
}
