/* Plans from the real cuDNN, which needs no GPU to build them for a device that is described. */
#include "support/unit.h"

#ifdef STINT_CUDA

#include "backend/cuda/product/engine.h"
#include "backend/cuda/product/operation.h"
#include "backend/cuda/product/plans.h"
#include "cuda/described.h"
#include "cuda/product_ops.h"
#include "model/create.h"
#include "model/plan.h"

#define NOTE(name) (1u << CUDNN_NUMERICAL_NOTE_##name)

/* Asks cuDNN afresh about the engine of a choice. */
static unsigned notes_of(const struct op *op, enum precision precision, const json_t *choice)
{
    struct error error;
    struct pool pool = {.error = &error};
    const int64_t index = json_integer_value(json_object_get(choice, "engine"));
    cudnnBackendDescriptor_t device = engine_describe_device(&pool, h100);
    cudnnBackendDescriptor_t graph = operation_graph(&pool, op, precision_element(precision), NULL);
    const struct attribute attributes[] = {
        attribute_link(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, &graph),
        attribute_link(CUDNN_ATTR_ENGINE_DEVICEPROP, &device),
        {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index},
    };
    cudnnBackendDescriptor_t engine = pool_make(&pool, CUDNN_BACKEND_ENGINE_DESCRIPTOR, attributes,
                                                COUNT_OF(attributes), "make the engine");
    cudnnBackendNumericalNote_t list[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = pool_get(&pool, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                             CUDNN_TYPE_NUMERICAL_NOTE, COUNT_OF(list), list);
    unsigned set = 0;

    assert_succeeds(pool_drain(&pool) == OUTCOME_DONE, error);
    while (count > 0)
        set |= 1u << list[--count];
    return set;
}

static struct plans *plan(const struct op *ops, size_t count, enum precision precision,
                          const char *stored)
{
    const struct product_options options = {.ops = ops,
                                            .op_count = count,
                                            .precision = precision,
                                            .exact = true,
                                            .workers = 1,
                                            .processor = "H100",
                                            .plans = stored};
    struct error error;
    struct plans *plans = plans_create(&options, h100, &error);

    assert_succeeds(plans, error);
    return plans;
}

/* `wanted` are the notes that each engine must have, unless the precision is fp32. */
static void check_precision(const struct op *ops, size_t count, enum precision precision,
                            unsigned wanted)
{
    const bool fp32 = precision == PRECISION_FP32;
    const unsigned barred = NOTE(NONDETERMINISTIC) | NOTE(DOWN_CONVERT_INPUTS) |
                            NOTE(REDUCED_PRECISION_REDUCTION) | (fp32 ? NOTE(TENSOR_CORE) : 0);

    start_notes();

    struct plans *first = plan(ops, count, precision, NULL);
    struct plans *rebuilt = plan(ops, count, precision, plans_text(first));
    json_t *record = json_loads(plans_text(first), 0, NULL);

    assert_string_equal(notes, "");
    assert_string_equal(plans_text(rebuilt), plans_text(first));

    for (size_t index = 0; index < count; index++) {
        const struct shape_key key = shape_key(&ops[index], precision);
        const json_t *choice = json_object_get(json_object_get(record, "plans"), key.text);

        require(choice, "no plan is stored for %s", key.text);

        const unsigned set = notes_of(&ops[index], precision, choice);

        require((set & barred) == 0 && (fp32 || (set & wanted) == wanted),
                "the engine for %s has the notes %#x", key.text, set);
        assert_int_equal(plans_get(rebuilt, index, 0)->workspace_bytes,
                         plans_get(first, index, 0)->workspace_bytes);
    }
    json_decref(record);
    plans_destroy(first);
    plans_destroy(rebuilt);
}

static void check_ops(const struct op *ops, size_t count, unsigned wanted)
{
    for (enum precision precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++)
        check_precision(ops, count, precision, wanted);
}

static void check_layer(int samples, struct product_layer layer)
{
    struct op ops[DIRECTIONS];

    product_ops(ops, samples, layer);
    check_ops(ops, DIRECTIONS, 0);
}

static void check_model(const char *settings, const struct sample_shape *form, int micro_batch,
                        unsigned wanted)
{
    static config_schema schema = {model_keys, decoder_keys, NULL};
    const struct plan_options options = {.micro_batch = micro_batch, .batch = 128, .for_gpu = true};
    struct error error;
    char yaml[128];

    snprintf(yaml, sizeof yaml, "model: {name: %s}", settings);

    struct config *config = config_parse(schema, "the test", yaml, &error);
    struct model *model = config ? model_create(config, NULL, form, &error) : NULL;
    struct plan *slot = model ? plan_create(model, &options, &error) : NULL;
    size_t count = 0;

    assert_succeeds(slot, error);
    for (size_t index = 0; index < slot->op_count; index++)
        if (op_is_convolution(&slot->ops[index]))
            slot->ops[count++] = slot->ops[index];
    require(count > 0 || strcmp(settings, "mlp") == 0, "%s has no convolution", settings);
    if (count > 0)
        check_ops(slot->ops, count, wanted);

    plan_destroy(slot);
    model_destroy(model);
    config_destroy(config);
}

static struct sample_shape small;
static struct sample_shape imagenet;

TEST(every_named_model_has_exact_plans)
{
    const struct config_key *key = model_keys;

    while (strcmp(key->name, "model.name") != 0)
        key++;

    for (size_t row = 0; row < key->choices.count; row++) {
        /* These have only matrix products, which are not cuDNN's, or more of the same blocks. */
        if (strstr("gpt llama resnet101 resnet152 vit_large", config_choice_name(key, row)))
            continue;
        check_model(config_choice_name(key, row), &small, 16, 0);
        check_model(config_choice_name(key, row), &imagenet, 16, 0);
    }
    check_model("resnet18, stem: small", &small, 16, 0);
    check_model("vit_tiny, patch_size: 4", &small, 16, 0);
}

TEST(large_models_have_exact_plans_on_tensor_cores)
{
    check_model("resnet50", &imagenet, 128, NOTE(TENSOR_CORE));
    check_model("vit_base", &imagenet, 128, NOTE(TENSOR_CORE));
}

TEST(unusual_convolutions_have_exact_plans)
{
    static const struct product_layer layers[] = {
        {56, 128, 128, 3, 1, 1, 32}, /* grouped, as in ResNeXt */
        {56, 256, 256, 3, 2, 1, 32}, /* and strided */
        {28, 96, 96, 3, 1, 1, 96},   /* depthwise */
        {28, 96, 192, 7, 2, 1, 96},  /* with two filters a channel */
        {28, 256, 256, 3, 1, 2, 1},  /* dilated */
        {33, 512, 256, 3, 1, 12, 1}, /* as in DeepLab */
        {17, 24, 36, 3, 2, 2, 3},    /* all at once */
        {224, 3, 192, 16, 16, 1, 1}, /* patches */
        {9, 5, 7, 2, 1, 1, 1},       /* channels that suit no vector */
        {1, 1, 1, 3, 1, 1, 1},       /* the least */
    };

    for (size_t index = 0; index < COUNT_OF(layers); index++) {
        check_layer(1, layers[index]);
        check_layer(32, layers[index]);
    }
}

/* cuDNN's own account of a plan, which names its kernels. The caller frees it. */
static char *account_of(struct pool *pool, cudnnBackendDescriptor_t execution)
{
    const int64_t most = 1 << 20;
    char *text = calloc(most + 1, 1);

    pool_get(pool, execution, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, most,
             text);
    assert_succeeds(pool->outcome == OUTCOME_DONE, *pool->error);
    return text;
}

/* Otherwise the engine and its knobs would not be the whole of a choice. */
TEST(a_plan_from_a_choice_is_the_plan_that_the_heuristics_meant)
{
    const cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
    struct op ops[DIRECTIONS];

    product_ops(ops, 16, (struct product_layer){14, 32, 64, 3, 1, 1, 1});

    for (size_t index = 0; index < DIRECTIONS; index++) {
        struct error error;
        struct pool pool = {.error = &error};
        cudnnBackendDescriptor_t device = engine_describe_device(&pool, h100);
        cudnnBackendDescriptor_t graph = operation_graph(&pool, &ops[index], ELEMENT_BF16, NULL);
        const struct attribute query[] = {
            attribute_link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph),
            attribute_link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, &device),
            {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
        };
        cudnnBackendDescriptor_t config;

        pool_get_parts(
            &pool,
            pool_make(&pool, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, query, COUNT_OF(query), "ask"),
            CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 1, &config);

        const struct attribute link =
            attribute_link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &config);
        char *meant = account_of(
            &pool, pool_make(&pool, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &link, 1, "build"));
        const struct engine_request request = {&ops[index], PRECISION_BF16, false, NULL, device};
        json_t *choices = json_array();

        assert_succeeds(engine_suggest(&request, mode, choices, &error) == OUTCOME_DONE, error);

        char *built = account_of(&pool, engine_plan(&pool, &request, json_array_get(choices, 0)));

        assert_contains(meant, "knob");
        assert_string_equal(built, meant);
        free(meant);
        free(built);
        json_decref(choices);
        pool_drain(&pool);
    }
}

TEST(exact_mode_alone_refuses_the_engines_that_do_not_repeat)
{
    struct op ops[DIRECTIONS];
    struct error error;
    struct pool pool = {.error = &error};
    struct engine_request request = {.op = &ops[OP_CONVOLUTION_WEIGHTS - OP_CONVOLUTION],
                                     .precision = PRECISION_TF32,
                                     .device = engine_describe_device(&pool, h100)};
    json_t *choices = json_array();
    json_t *racing = NULL;

    product_ops(ops, 16, (struct product_layer){28, 1, 32, 3, 1, 1, 1});
    assert_succeeds(engine_suggest(&request, CUDNN_HEUR_MODE_A, choices, &error) == OUTCOME_DONE,
                    error);
    for (size_t index = 0; index < json_array_size(choices); index++)
        if (notes_of(request.op, request.precision, json_array_get(choices, index)) &
            NOTE(NONDETERMINISTIC))
            racing = json_array_get(choices, index);
    require(racing, "cuDNN offers no such engine for this shape");

    engine_plan(&pool, &request, racing);
    assert_succeeds(pool.outcome == OUTCOME_DONE, error);

    request.exact = true;
    engine_plan(&pool, &request, racing);
    assert_int_equal(pool_drain(&pool), OUTCOME_REFUSED);
    assert_contains(error.message, "does not repeat");
    json_decref(choices);
}

TEST(a_stored_plan_that_cudnn_rejects_is_chosen_anew)
{
    static const char *const choices[] = {
        "{\"engine\": 100000, \"knobs\": []}",
        "{\"engine\": -1, \"knobs\": []}",
        "{\"engine\": 0, \"knobs\": [[100000, 1]]}",
        "{\"engine\": 0, \"knobs\": [[-7, -7]]}",
    };
    struct op ops[DIRECTIONS];

    product_ops(ops, 16, (struct product_layer){14, 32, 64, 3, 1, 1, 1});

    struct plans *first = plan(ops, 1, PRECISION_FP16, NULL);
    json_t *record = json_loads(plans_text(first), 0, NULL);

    for (size_t index = 0; index < COUNT_OF(choices); index++) {
        json_object_set_new(json_object_get(record, "plans"), shape_key(ops, PRECISION_FP16).text,
                            json_loads(choices[index], 0, NULL));
        start_notes();

        char *text = json_dumps(record, 0);
        struct plans *again = plan(ops, 1, PRECISION_FP16, text);

        assert_contains(notes, "cuDNN cannot");
        assert_string_equal(plans_text(again), plans_text(first));
        plans_destroy(again);
        free(text);
    }
    json_decref(record);
    plans_destroy(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_named_model_has_exact_plans),
        cmocka_unit_test(large_models_have_exact_plans_on_tensor_cores),
        cmocka_unit_test(unusual_convolutions_have_exact_plans),
        cmocka_unit_test(a_plan_from_a_choice_is_the_plan_that_the_heuristics_meant),
        cmocka_unit_test(exact_mode_alone_refuses_the_engines_that_do_not_repeat),
        cmocka_unit_test(a_stored_plan_that_cudnn_rejects_is_chosen_anew),
    };

    small = sample_shape_make(32, 32, 1, ELEMENT_U8, TARGET_CLASS, 10);
    imagenet = sample_shape_make(224, 224, 3, ELEMENT_U8, TARGET_CLASS, 1000);
    return cmocka_run_group_tests(tests, load_cudnn, NULL);
}

#else

/* A build without CUDA has no plans. */
int main(void)
{
    return 0;
}

#endif
