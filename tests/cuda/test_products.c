/* Choosing, storing and running plans, on the emulated GPU. test_ops checks what they compute. */
#include "backend/cuda/product/libraries.h"
#include "backend/cuda/product/product.h"
#include "backend/cuda/product/shape.h"
#include "base/random.h"
#include "cuda/emulator/emulator.h"
#include "cuda/product_ops.h"
#include "support/values.h"

#include <jansson.h>

enum {
    OPS = 2 * DIRECTIONS,
    WORKERS = 3,
    TENSOR_BYTES = 1 << 14 /* more than any of the tensors below takes */
};

/* The choices that the stand-ins' tables lead to. */
#define RACING "{\"engine\": 5, \"knobs\": [[17, 1]]}"
#define TENSOR_CORE "{\"engine\": 6, \"knobs\": [[17, 1]]}"
#define TENSOR_CORE_TUNED "{\"engine\": 6, \"knobs\": [[17, 4]]}"
#define PLAIN "{\"engine\": 7, \"knobs\": [[17, 1]]}"
#define PLAIN_TUNED "{\"engine\": 7, \"knobs\": [[17, 4]]}"
#define ALGORITHM "{\"algorithm\": [4, "
#define ALGORITHM_TUNED "{\"algorithm\": [5, "

static struct op ops[OPS];

/* A convolution's three operations, and then a linear layer's. */
static struct product_options options_for(enum precision precision)
{
    product_ops(ops, 4, (struct product_layer){7, 6, 10, 3, 1, 1, 1});
    product_ops(ops + DIRECTIONS, 12,
                (struct product_layer){.side = 1, .inputs = 40, .outputs = 9});
    start_notes();
    return (struct product_options){.ops = ops,
                                    .op_count = OPS,
                                    .precision = precision,
                                    .exact = true,
                                    .workers = WORKERS,
                                    .processor = "one GPU"};
}

static struct products *create(const struct product_options *options)
{
    struct error error;
    struct products *products = products_create(options, &error);

    assert_succeeds(products, error);
    return products;
}

/* The caller frees the text. */
static char *plans_for(const struct product_options *options)
{
    struct products *products = create(options);
    char *text = strdup(products_plans(products));

    products_destroy(products);
    return text;
}

static int occurrences(const char *text, const char *part)
{
    int count = 0;

    for (text = strstr(text, part); text; text = strstr(text + 1, part))
        count++;
    return count;
}

static void expect_choices(const struct product_options *options, const char *convolution,
                           const char *linear)
{
    char *text = plans_for(options);

    require(occurrences(text, convolution) == DIRECTIONS && occurrences(text, linear) == DIRECTIONS,
            "expected %s and %s in %s", convolution, linear, text);
    free(text);
}

/* Each worker's tensors, for every operation, aligned no better than they have to be. */
struct tensors {
    char unused[PRODUCT_ALIGNMENT];
    char bytes[WORKERS][OPS][PLAIN_TENSORS][TENSOR_BYTES];
};

/* The same numbers for each worker, and on each call. The caller frees them. */
static struct tensors *draw_tensors(enum precision precision)
{
    const struct op whole = {.kind = OP_ACTIVATE, .in = {1, 1, 1, TENSOR_BYTES / sizeof(float)}};
    struct random_stream random = random_stream(1, RANDOM_TESTS, 0, 0);
    struct tensors *tensors = calloc(1, sizeof *tensors);
    double values[TENSOR_BYTES / sizeof(float)];

    require(tensors, "out of memory");
    for (size_t index = 0; index < COUNT_OF(values); index++)
        values[index] = random_normal(&random);
    for (int worker = 0; worker < WORKERS; worker++)
        for (int op = 0; op < OPS; op++)
            for (int tensor = 0; tensor < PLAIN_TENSORS; tensor++)
                values_encode(&whole, ROLE_X, precision, values,
                              tensors->bytes[worker][op][tensor]);
    return tensors;
}

#define CUDA(call) assert_int_equal(call, cudaSuccess)

/* Forks from the first stream, and joins it again. */
static void queue_all(struct products *products, const cudaStream_t *streams,
                      struct tensors *device)
{
    struct error error;
    cudaEvent_t event;

    CUDA(cudaEventCreate(&event));
    CUDA(cudaEventRecord(event, streams[0]));
    for (int worker = 1; worker < WORKERS; worker++)
        CUDA(cudaStreamWaitEvent(streams[worker], event, 0));

    for (int worker = 0; worker < WORKERS; worker++) {
        for (int op = 0; op < OPS; op++) {
            char(*bytes)[TENSOR_BYTES] = device->bytes[worker][op];
            const struct product_operands operands = {{bytes[0], bytes[1], bytes[2]}};

            assert_succeeds(
                products_run(products, op, 0, worker, streams[worker], &operands, &error) == 0,
                error);
        }
    }

    for (int worker = 1; worker < WORKERS; worker++) {
        CUDA(cudaEventRecord(event, streams[worker]));
        CUDA(cudaStreamWaitEvent(streams[0], event, 0));
    }
    CUDA(cudaEventDestroy(event));
}

static void replay_all(struct products *products, const cudaStream_t *streams,
                       struct tensors *device)
{
    cudaGraph_t graph;
    cudaGraphExec_t recorded;

    CUDA(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeThreadLocal));
    queue_all(products, streams, device);
    CUDA(cudaStreamEndCapture(streams[0], &graph));
    CUDA(cudaGraphInstantiate(&recorded, graph, 0));
    CUDA(cudaGraphLaunch(recorded, streams[0]));
    CUDA(cudaStreamSynchronize(streams[0]));
    CUDA(cudaGraphExecDestroy(recorded));
    CUDA(cudaGraphDestroy(graph));
}

/* Runs every operation on all workers at once. The caller frees the results. */
static struct tensors *results_of(const struct product_options *options, bool captured)
{
    struct products *products = create(options);
    struct tensors *host = draw_tensors(options->precision);
    struct tensors *device;
    cudaStream_t streams[WORKERS];

    for (int worker = 0; worker < WORKERS; worker++)
        CUDA(cudaStreamCreateWithFlags(&streams[worker], cudaStreamNonBlocking));
    CUDA(cudaMalloc((void **)&device, sizeof *device));

    CUDA(cudaMemcpyAsync(device, host, sizeof *host, cudaMemcpyHostToDevice, streams[0]));
    (captured ? replay_all : queue_all)(products, streams, device);
    CUDA(cudaMemcpyAsync(host, device, sizeof *host, cudaMemcpyDeviceToHost, streams[0]));
    CUDA(cudaStreamSynchronize(streams[0]));

    CUDA(cudaFree(device));
    for (int worker = 0; worker < WORKERS; worker++)
        CUDA(cudaStreamDestroy(streams[worker]));
    products_destroy(products);
    return host;
}

static bool workers_agree(const struct tensors *tensors)
{
    for (int worker = 1; worker < WORKERS; worker++)
        if (memcmp(tensors->bytes[0], tensors->bytes[worker], sizeof tensors->bytes[0]) != 0)
            return false;
    return true;
}

TEST(heuristics_give_the_first_choice_that_is_fit)
{
    for (enum precision precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++) {
        struct product_options options = options_for(precision);

        expect_choices(&options, precision == PRECISION_FP32 ? PLAIN : TENSOR_CORE, ALGORITHM);
        options.exact = false;
        expect_choices(&options, RACING, ALGORITHM);
        assert_string_equal(notes, "");
    }
}

TEST(autotuning_gives_the_fastest_that_is_fit)
{
    for (enum precision precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++) {
        struct product_options options = options_for(precision);

        options.autotune = true;
        expect_choices(&options, precision == PRECISION_FP32 ? PLAIN_TUNED : TENSOR_CORE_TUNED,
                       ALGORITHM_TUNED);
    }
}

TEST(workers_agree_in_exact_mode_whether_captured_or_not)
{
    for (enum precision precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++) {
        const struct product_options options = options_for(precision);
        struct tensors *before = draw_tensors(precision);
        struct tensors *queued = results_of(&options, false);
        struct tensors *replayed = results_of(&options, true);

        assert_true(workers_agree(queued));
        assert_memory_equal(queued, replayed, sizeof *queued);
        for (int op = 0; op < OPS; op++)
            for (enum product_tensor tensor = 0; tensor < PLAIN_TENSORS; tensor++)
                assert_int_equal(memcmp(before->bytes[0][op][tensor], queued->bytes[0][op][tensor],
                                        TENSOR_BYTES) != 0,
                                 tensor == shape_result(&ops[op]));
        free(before);
        free(queued);
        free(replayed);
    }
}

TEST(workers_need_not_agree_otherwise)
{
    struct product_options options = options_for(PRECISION_FP32);

    options.exact = false;

    struct tensors *results = results_of(&options, false);

    assert_false(workers_agree(results));
    free(results);
}

static size_t passed_over(const char *plans, const struct op *op, enum precision precision)
{
    json_t *record = json_loads(plans, 0, NULL);
    const json_t *by_key = json_object_get(record, "unrepeatable");
    const size_t count = json_array_size(json_object_get(by_key, shape_key(op, precision).text));

    json_decref(record);
    return count;
}

TEST(a_plan_that_does_not_repeat_is_passed_over_and_recorded)
{
    for (enum precision precision = PRECISION_FP32; precision <= PRECISION_TF32; precision++) {
        struct product_options options = options_for(precision);
        char *trusting = plans_for(&options);

        setenv("STAND_IN_UNREPEATABLE", "1", 1);

        char *careful = plans_for(&options);
        struct tensors *results = results_of(&options, false);

        assert_true(workers_agree(results));
        assert_contains(notes, "passing over 1 of cuDNN's plans for 'convolution y");
        assert_null(strstr(trusting, "unrepeatable"));
        for (int op = 0; op < OPS; op++)
            assert_int_equal(passed_over(careful, &ops[op], precision), 1);

        options.plans = trusting;

        char *mended = plans_for(&options);

        /* The record outlasts stints in which the plan would have passed. */
        unsetenv("STAND_IN_UNREPEATABLE");
        options.plans = careful;

        char *later = plans_for(&options);

        assert_string_equal(mended, careful);
        assert_string_equal(later, careful);
        free(trusting);
        free(careful);
        free(results);
        free(mended);
        free(later);
    }
}

TEST(products_keep_to_one_stream_where_cublas_is_unsafe_on_several)
{
    static const struct {
        const char *version;
        int capability;
        bool may_overlap;
    } cases[] = {
        {"130100", 9, true},  {"130100", 10, false}, {"130100", 11, false}, {"130100", 12, true},
        {"120603", 10, true}, {"120800", 10, false}, {"130202", 10, false}, {"130300", 10, true},
    };
    char text[128];
    struct error error;

    assert_succeeds(products_libraries(text, sizeof text, &error) == 0, error);
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        setenv("STAND_IN_CUBLAS_VERSION", cases[index].version, 1);
        assert_int_equal(products_may_overlap(cases[index].capability), cases[index].may_overlap);
    }
    unsetenv("STAND_IN_CUBLAS_VERSION");
}

TEST(stored_plans_carry_tuned_bits_to_where_nothing_is_timed)
{
    struct product_options options = options_for(PRECISION_FP32);
    struct tensors *untuned = results_of(&options, false);

    options.autotune = true;

    struct tensors *tuned = results_of(&options, false);
    char *stored = plans_for(&options);

    options.autotune = false;
    options.plans = stored;

    struct tensors *resumed = results_of(&options, false);

    assert_memory_not_equal(untuned, tuned, sizeof *tuned);
    assert_memory_equal(resumed, tuned, sizeof *tuned);
    assert_string_equal(notes, "");
    free(untuned);
    free(tuned);
    free(resumed);
    free(stored);
}

TEST(stored_plans_are_not_tuned_again_for_other_workers)
{
    struct product_options options = options_for(PRECISION_BF16);
    char *stored = plans_for(&options);

    options.plans = stored;
    options.autotune = true;
    options.workers = 1;
    expect_choices(&options, TENSOR_CORE, ALGORITHM);
    free(stored);
}

TEST(equal_shapes_share_a_plan_and_no_others_do)
{
    struct product_options options = options_for(PRECISION_FP32);
    struct op many[OPS] = {ops[0], ops[0], {.kind = OP_NORM}, ops[0], ops[0], ops[0]};

    many[1].layer = "another";
    many[3].groups = 2;
    many[4].window.dilation[1] = many[4].window.padding[1] = 2;
    many[5].in.samples = many[5].out.samples = 2;
    options.ops = many;

    char *text = plans_for(&options);

    assert_int_equal(occurrences(text, "engine"), 4);
    assert_contains(text, "\"convolution y fp32 4x7x7x6 to 10 size 3x3 stride 1x1 padding 1x2 "
                          "dilation 1x2 groups 1\"");
    free(text);
}

TEST(plans_from_elsewhere_are_chosen_anew_with_a_note)
{
    struct product_options options = options_for(PRECISION_FP16);

    options.autotune = true;

    char *stored = plans_for(&options);

    options.autotune = false;
    options.plans = stored;
    setenv("STAND_IN_CUDNN_VERSION", "92301", 1);
    expect_choices(&options, TENSOR_CORE, ALGORITHM);
    unsetenv("STAND_IN_CUDNN_VERSION");
    assert_contains(notes, "choosing anew for one GPU with cuDNN 9.23.1, cuBLASLt ");

    options.processor = "another GPU";
    expect_choices(&options, TENSOR_CORE, ALGORITHM);
    assert_contains(notes, "are for one GPU with cuDNN");
    assert_contains(notes, "choosing anew for another GPU");
    assert_int_equal(occurrences(notes, "\n"), 2);
    free(stored);
}

TEST(damaged_plans_are_chosen_anew_with_a_note)
{
    static const char *const texts[] = {
        "",
        "[]",
        "{\"format\": \"stint-plans\", \"vers",
        ("{\"format\": \"stint-plans\", \"version\": 3, \"processor\": \"one GPU\", "
         "\"libraries\": \"\", \"plans\": {}}"),
    };

    for (size_t index = 0; index < COUNT_OF(texts); index++) {
        struct product_options options = options_for(PRECISION_FP32);

        options.plans = texts[index];
        expect_choices(&options, PLAIN, ALGORITHM);
        assert_contains(notes, "damaged, or from a newer stint");
    }
}

TEST(one_unfit_plan_is_chosen_anew_with_the_reason)
{
    static const struct {
        int op;
        const char *choice; /* NULL for none */
        const char *reason;
    } cases[] = {
        {0, NULL, "there is none"},
        {0, "7", "not an engine"},
        {0, "{\"engine\": 6, \"knobs\": 1}", "not an engine"},
        {0, "{\"engine\": 6, \"knobs\": [[17]]}", "a knob is not"},
        {0, "{\"engine\": 6, \"knobs\": [[17, 99]]}", "no such knob"},
        {0, "{\"engine\": 99, \"knobs\": []}", "no such engine"},
        {0, "{\"engine\": 0, \"knobs\": []}", "narrows its inputs"},
        {1, "{\"engine\": 1, \"knobs\": []}", "does not sum in fp32"},
        {2, "{\"engine\": 2, \"knobs\": []}", "of workspace"},
        {2, "{\"engine\": 4, \"knobs\": []}", "never runs"},
        {2, RACING, "does not repeat"},
        {3, "{\"algorithm\": [4]}", "not an algorithm"},
        {5, "{\"algorithm\": [4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}", "not supported"},
    };

    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        struct product_options options = options_for(PRECISION_TF32);
        const struct shape_key key = shape_key(&ops[cases[index].op], options.precision);
        char *sound = plans_for(&options);
        json_t *record = json_loads(sound, 0, NULL);
        json_t *choices = json_object_get(record, "plans");

        json_object_del(choices, key.text);
        if (cases[index].choice)
            json_object_set_new(choices, key.text,
                                json_loads(cases[index].choice, JSON_DECODE_ANY, NULL));

        char *unfit = json_dumps(record, 0);

        options.plans = unfit;
        expect_choices(&options, TENSOR_CORE, ALGORITHM);
        assert_contains(notes, key.text);
        assert_contains(notes, cases[index].reason);
        assert_int_equal(occurrences(notes, "\n"), 1);
        json_decref(record);
        free(sound);
        free(unfit);
    }
}

TEST(a_shape_without_a_plan_is_named)
{
    struct product_options options = options_for(PRECISION_FP32);
    struct error error;

    product_ops(ops, 70000, (struct product_layer){1, 1, 1, 1, 1, 1, 1});
    assert_null(products_create(&options, &error));
    assert_int_equal(error.status, STINT_BAD_INPUT);
    assert_contains(error.message, "layer1.0: cuDNN has no plan");
    assert_contains(error.message, "70000x1x1x1");
    assert_contains(error.message, "too many samples");
    assert_contains(error.message, "train.micro_batch");
}

TEST(a_failed_launch_is_an_error_and_never_leads_to_another_plan)
{
    static const char *const cases[][2] = {
        {"convolutions", "layer1.0: cuDNN cannot run the convolution"},
        {"matrix products", "layer1.0: cuBLASLt cannot run the matrix product"},
    };
    struct product_options options = options_for(PRECISION_TF32);
    char *stored = plans_for(&options);

    for (size_t index = 0; index < 2 * COUNT_OF(cases); index++) {
        struct error error;

        options.plans = index % 2 ? stored : NULL;
        emulator_fail_next(cases[index / 2][0]);
        assert_null(products_create(&options, &error));
        assert_int_equal(error.status, STINT_FAILED);
        assert_contains(error.message, cases[index / 2][1]);
    }
    free(stored);
}

TEST(an_old_cudnn_is_refused)
{
    char text[128];
    struct error error;

    setenv("STAND_IN_CUDNN_VERSION", "90100", 1);

    const int result = products_libraries(text, sizeof text, &error);

    unsetenv("STAND_IN_CUDNN_VERSION");
    assert_int_equal(result, -1);
    assert_int_equal(error.status, STINT_BAD_INPUT);
    assert_contains(error.message, "is cuDNN 9.1.0, but training on a GPU needs 9.8 or later");
}

TEST(a_program_without_products_takes_nothing)
{
    struct product_options options = options_for(PRECISION_FP32);

    options.ops = &(struct op){.kind = OP_SGD, .count = 32};
    options.op_count = 1;

    struct products *products = create(&options);

    assert_int_equal(products_bytes(&options), 0);
    assert_null(products_plans(products));
    products_destroy(products);
}

static void set_memory(size_t bytes)
{
    char text[32];

    snprintf(text, sizeof text, "%zu", bytes);
    setenv("STINT_EMULATED_MEMORY", text, 1);
}

TEST(the_promised_memory_is_enough_and_too_little_changes_no_plan)
{
    for (int workers = 1; workers <= WORKERS; workers++) {
        struct product_options options = options_for(PRECISION_BF16);
        struct error error;
        size_t available;
        size_t total;

        options.workers = workers;
        set_memory(products_bytes(&options));
        expect_choices(&options, TENSOR_CORE, ALGORITHM);

        set_memory(products_bytes(&options) / 2);
        assert_null(products_create(&options, &error));
        assert_contains(error.message, "CUDA cannot");
        CUDA(cudaGetLastError());
        CUDA(cudaMemGetInfo(&available, &total));
        assert_int_equal(available, total);
    }
    unsetenv("STINT_EMULATED_MEMORY");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heuristics_give_the_first_choice_that_is_fit),
        cmocka_unit_test(autotuning_gives_the_fastest_that_is_fit),
        cmocka_unit_test(workers_agree_in_exact_mode_whether_captured_or_not),
        cmocka_unit_test(workers_need_not_agree_otherwise),
        cmocka_unit_test(a_plan_that_does_not_repeat_is_passed_over_and_recorded),
        cmocka_unit_test(products_keep_to_one_stream_where_cublas_is_unsafe_on_several),
        cmocka_unit_test(stored_plans_carry_tuned_bits_to_where_nothing_is_timed),
        cmocka_unit_test(stored_plans_are_not_tuned_again_for_other_workers),
        cmocka_unit_test(equal_shapes_share_a_plan_and_no_others_do),
        cmocka_unit_test(plans_from_elsewhere_are_chosen_anew_with_a_note),
        cmocka_unit_test(damaged_plans_are_chosen_anew_with_a_note),
        cmocka_unit_test(one_unfit_plan_is_chosen_anew_with_the_reason),
        cmocka_unit_test(a_shape_without_a_plan_is_named),
        cmocka_unit_test(a_failed_launch_is_an_error_and_never_leads_to_another_plan),
        cmocka_unit_test(an_old_cudnn_is_refused),
        cmocka_unit_test(a_program_without_products_takes_nothing),
        cmocka_unit_test(the_promised_memory_is_enough_and_too_little_changes_no_plan),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
