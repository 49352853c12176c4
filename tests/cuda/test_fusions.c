/* When the GPU back end takes a fused plan, and what it does without one. test_ops_fusions checks
 * what such plans compute. */
#include "backend/cuda/product/product.h"
#include "backend/cuda/product/sdpa.h"
#include "cuda/matrix.h"
#include "cuda/named_plans.h"
#include "cuda/product_ops.h"
#include "support/fusion_cases.h"

#define UNFUSED "runs in several steps"

static const struct {
    graph_case *build;
    const char *key; /* a part of that of a plan which each variant fuses */
} cases[] = {
    {fusion_attention, "'fused attention y bf16"},
    {fusion_causal_attention, "'fused causal attention dx fp16"},
    {fusion_feed_forward, " with bias with gelu'"},
    {fusion_feed_forward, " with bias with skip'"},
    {fusion_convolution_sums, "groups 1 with skip'"},
};

static int forget_settings(void **state)
{
    (void)state;
    unsetenv("STAND_IN_FUSION");
    unsetenv("STAND_IN_CUDNN_VERSION");
    unsetenv("STINT_EMULATED_SM");
    return 0;
}

/* It fails unless the results are right, and leaves the notes. */
static void run_case(graph_case *build, int variant)
{
    bool ran[OP_KINDS];

    start_notes();
    graph_trial_run("a fusion", build, variant, ran);
}

static void expect_unfused(const char *fate, const char *reason)
{
    setenv("STAND_IN_FUSION", fate, 1);
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        for (int variant = 0; variant < FUSION_VARIANTS; variant++) {
            run_case(cases[index].build, variant);
            assert_contains(notes, cases[index].key);
            assert_contains(notes, UNFUSED);
            assert_contains(notes, reason);
        }
    }
}

TEST(fused_plans_are_taken_without_a_note)
{
    const long before = emulator_counted("attention calls");

    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        for (int variant = 0; variant < FUSION_VARIANTS; variant++) {
            run_case(cases[index].build, variant);
            assert_string_equal(notes, "");
        }
    }
    assert_true(emulator_counted("attention calls") > before);
}

TEST(without_a_fused_plan_an_operation_runs_in_several_steps)
{
    expect_unfused("refused", " cannot ");
}

TEST(a_fused_plan_with_wrong_results_is_found_out)
{
    expect_unfused("wrong", "% on random data");
}

TEST(attention_is_not_fused_by_a_cudnn_with_known_faults)
{
    setenv("STAND_IN_CUDNN_VERSION", "91500", 1);
    run_case(fusion_attention, 0);
    assert_contains(notes, "needs cuDNN 9.15.1");
}

/* So this has one pass fused, and the other not. */
TEST(on_blackwell_an_older_cudnn_fuses_only_the_forward_pass)
{
    setenv("STINT_EMULATED_SM", "10", 1);
    setenv("STAND_IN_CUDNN_VERSION", "91800", 1);
    for (size_t index = 0; index < 2; index++) {
        run_case(cases[index].build, 0);
        assert_contains(notes, "attention dx");
        assert_null(strstr(notes, "attention y"));
    }
}

TEST(a_gradient_that_has_no_room_for_the_scores_is_not_trusted_to_repeat)
{
    setenv("STAND_IN_FUSION", "atomic", 1);
    run_case(fusion_causal_attention, 1);
    assert_contains(notes, "attention dx");
    assert_contains(notes, "may not repeat");
}

static struct op attention_of(enum op_kind kind, int samples, int tokens, int heads, int depth)
{
    struct op op = {.kind = kind,
                    .layer = "attention",
                    .in = {samples, 1, tokens, 3 * heads * depth},
                    .out = {samples, 1, tokens, heads * depth},
                    .heads = heads};

    for (enum op_role role = 0; role < ROLE_ARGUMENT; role++)
        if ((OPERAND(X) | OPERAND(Y) | OPERAND(DX) | OPERAND(DY) | OPERAND(SAVED) | OPERAND(WORK) |
             OPERAND(ATTENTION)) >>
                role &
            1)
            op.operands[role].space = SPACE_SCRATCH;
    return op;
}

TEST(sizes_that_cudnn_lacks_or_gets_wrong_are_not_offered_to_it)
{
    static const struct {
        enum op_kind kind;
        int tokens;
        int depth;
        bool suits;
    } sizes[] = {
        {OP_ATTENTION, 192, 64, true},
        {OP_ATTENTION_BACK, 192, 64, false},
        {OP_ATTENTION_BACK, 64, 64, false},
        {OP_ATTENTION_BACK, 197, 64, true},
        {OP_ATTENTION, 1, 64, false},
        {OP_ATTENTION, 197, 12, false},
        {OP_ATTENTION, 197, 264, false},
        {OP_ATTENTION_BACK, 1 << 15, 64, true},
        {OP_ATTENTION_BACK, 1 << 16, 64, false},
    };

    for (size_t index = 0; index < COUNT_OF(sizes); index++) {
        const struct op op =
            attention_of(sizes[index].kind, 2, sizes[index].tokens, 3, sizes[index].depth);

        assert_int_equal(sdpa_suits(&op), sizes[index].suits);
    }
}

/* The caller frees the text. */
static char *plans_for(const struct op *op, const char *stored)
{
    struct backend *backend = trial_backend(PRECISION_BF16);
    struct error error;

    start_notes();

    struct program *program =
        backend->type->compile(backend, &(struct program_options){op, 1, 2, stored}, &error);

    assert_succeeds(program, error);

    char *text = strdup(backend->type->plans(program));

    backend->type->discard(program);
    backend_destroy(backend);
    return text;
}

TEST(a_run_that_began_unfused_stays_so)
{
    const struct op op = attention_of(OP_ATTENTION_BACK, 2, 5, 2, 8);
    char *fused = plans_for(&op, NULL);

    setenv("STAND_IN_FUSION", "wrong", 1);

    char *unfused = plans_for(&op, fused);

    assert_contains(notes, UNFUSED);
    assert_contains(unfused, "packed\": null");
    assert_null(strstr(fused, "null"));
    unsetenv("STAND_IN_FUSION");

    char *later = plans_for(&op, unfused);

    assert_string_equal(later, unfused);
    assert_string_equal(notes, "");
    free(fused);
    free(unfused);
    free(later);
}

#define CUDA(call) assert_int_equal(call, cudaSuccess)

enum {
    TOKENS = 2,
    DEPTH = 8,
    MANY_HEADS = 16400 /* whose scores, once padded, are too many for one call */
};

/* With scores of 0, each query takes the mean of the values that it sees. So DY, which tells the
 * samples and heads apart, goes to the last value's gradient by half. */
static void check_calls(int64_t samples, int64_t heads, int64_t call_samples, int64_t call_groups)
{
    const struct view view =
        view_dense(ELEMENT_BF16, (struct shape){4, {samples, TOKENS, heads, DEPTH}});
    const size_t count = (size_t)shape_count(&view.shape);
    const size_t bytes = count * sizeof(uint16_t);
    struct op op = {.kind = OP_CAUSAL_ATTENTION_BACK, .layer = "attention", .scale = 1};
    struct product_operands operands;
    struct error error;
    cudaStream_t stream;
    char *host = calloc(TENSOR_COUNT, bytes);
    char *device;

    for (enum op_role role = ROLE_SAVED; role < ROLE_COUNT; role++)
        op.operands[role] = (struct operand){SPACE_SCRATCH, 0, &view};
    assert_int_equal(sdpa_of(&op).call_samples, call_samples);
    assert_int_equal(sdpa_of(&op).call_groups, call_groups);

    require(host, "out of memory");
    for (size_t index = 0; index < count; index++)
        number_store(host + TENSOR_DOUTPUT * bytes, ELEMENT_BF16, (int64_t)index,
                     (float)(index % 251));
    for (int64_t row = 1; row < samples * heads * TOKENS; row += TOKENS)
        number_store(host + TENSOR_SAVED * bytes, ELEMENT_F32, row, logf(2));

    struct products *products = products_create(
        &(struct product_options){&op, 1, PRECISION_BF16, .workers = 1, .processor = ""}, &error);

    assert_succeeds(products, error);
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaMalloc((void **)&device, TENSOR_COUNT * bytes));
    for (enum product_tensor tensor = 0; tensor < TENSOR_COUNT; tensor++)
        operands.tensors[tensor] = device + tensor * bytes;
    CUDA(cudaMemcpyAsync(device, host, TENSOR_COUNT * bytes, cudaMemcpyHostToDevice, stream));
    assert_succeeds(products_run(products, 0, PART_FUSED, 0, stream, &operands, &error) == 0,
                    error);
    CUDA(cudaMemcpyAsync(host, device, TENSOR_COUNT * bytes, cudaMemcpyDeviceToHost, stream));
    CUDA(cudaStreamSynchronize(stream));

    for (size_t index = 0; index < count; index++)
        if (index / (size_t)(heads * DEPTH) % TOKENS == TOKENS - 1)
            require(number_load(host + TENSOR_DVALUES * bytes, ELEMENT_BF16, (int64_t)index) ==
                        (float)(index % 251) / 2,
                    "element %zu of the values' gradient is wrong", index);

    CUDA(cudaFree(device));
    CUDA(cudaStreamDestroy(stream));
    products_destroy(products);
    free(host);
}

TEST(a_large_gradient_takes_several_calls)
{
    check_calls(4, MANY_HEADS / 4, 2, MANY_HEADS / 4);
    check_calls(1, MANY_HEADS, 1, MANY_HEADS / 2);
}

static int count_with(const struct named_model *named, enum op_kind kind, enum op_role role)
{
    struct error error;
    struct model *model;
    struct plan *plan = named_plan(named, PRECISION_BF16, true, &model, &error);
    int count = 0;

    assert_succeeds(plan, error);
    for (size_t index = 0; index < plan->step_count; index++)
        count += plan->ops[index].kind == kind && op_has(&plan->ops[index], role);
    plan_destroy(plan);
    model_destroy(model);
    return count;
}

TEST(published_models_are_fused_in_every_block)
{
    assert_int_equal(count_with(&named_resnet50, OP_NORM_BACK, ROLE_MASK), 1 + 3 * 16);
    assert_int_equal(count_with(&named_resnet50, OP_NORM_BACK, ROLE_Y), 0);
    assert_int_equal(count_with(&named_resnet50, OP_CONVOLUTION_DATA, ROLE_SKIP), 16);

    /* Its GELU is the exact one, which cuBLASLt lacks. */
    assert_int_equal(count_with(&named_vit_base, OP_LINEAR, ROLE_GATED), 0);
    assert_int_equal(count_with(&named_vit_base, OP_LINEAR, ROLE_SKIP), 2 * 12);
    assert_int_equal(count_with(&named_vit_base, OP_ATTENTION_BACK, ROLE_SAVED), 12);

    assert_int_equal(count_with(&named_gpt2, OP_LINEAR_DATA, ROLE_BIAS), 4 * 12);
    assert_int_equal(count_with(&named_gpt2, OP_LINEAR_DATA, ROLE_GATED), 12);
    assert_int_equal(count_with(&named_gpt2, OP_LAYER_NORM_BACK, ROLE_SKIP), 2 * 12);
    assert_int_equal(count_with(&named_gpt2, OP_CAUSAL_ATTENTION_BACK, ROLE_DX), 12);
}

#define WITH_SETTINGS(test) cmocka_unit_test_teardown(test, forget_settings)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fused_plans_are_taken_without_a_note),
        WITH_SETTINGS(without_a_fused_plan_an_operation_runs_in_several_steps),
        WITH_SETTINGS(a_fused_plan_with_wrong_results_is_found_out),
        WITH_SETTINGS(attention_is_not_fused_by_a_cudnn_with_known_faults),
        WITH_SETTINGS(on_blackwell_an_older_cudnn_fuses_only_the_forward_pass),
        WITH_SETTINGS(a_gradient_that_has_no_room_for_the_scores_is_not_trusted_to_repeat),
        cmocka_unit_test(sizes_that_cudnn_lacks_or_gets_wrong_are_not_offered_to_it),
        WITH_SETTINGS(a_run_that_began_unfused_stays_so),
        cmocka_unit_test(a_large_gradient_takes_several_calls),
        cmocka_unit_test(published_models_are_fused_in_every_block),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
