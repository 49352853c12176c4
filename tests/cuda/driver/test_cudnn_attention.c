/* Fused attention's plans from the real cuDNN, for a described H100. It compiles their kernels, and
 * gives them to the stand-in for the driver. */
#include "backend/cuda/product/choose.h"
#include "backend/cuda/product/engine.h"
#include "backend/cuda/product/sdpa.h"
#include "cuda/described.h"
#include "cuda/named_plans.h"

/* The plan's first kernel has the name. */
static void expect_kernel(const struct op *op, enum precision precision, json_t *choice,
                          const char *name)
{
    static char account[1 << 20];
    struct error error;
    struct pool pool = {.error = &error};
    const struct engine_request request = {op, precision, true, NULL,
                                           engine_describe_device(&pool, h100)};

    memset(account, 0, sizeof account);
    pool_get(&pool, engine_plan(&pool, &request, choice),
             CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, sizeof account - 1,
             account);
    assert_succeeds(pool_drain(&pool) == OUTCOME_DONE, error);
    require(strstr(account, name), "%s has no kernel called %s", shape_key(op, precision).text,
            name);
}

static void check_op(const struct op *op, enum precision precision)
{
    struct provider *provider = calloc(1, cudnn_provider.provider_size);
    struct chosen chosen = {0};
    struct error error;

    require(provider && sdpa_suits(op), "%s is not to be fused", op->layer);
    *provider = (struct provider){&cudnn_provider, precision, true, .capability = 9, .workers = 1};
    assert_succeeds(cudnn_provider.open(provider, h100, &error) == 0, error);
    assert_succeeds(
        choose_anew(&chosen, &(struct search){provider, op}, false, &error) == OUTCOME_DONE, error);

    expect_kernel(op, precision, chosen.choice,
                  sdpa_of(op).back ? "sdpa_sm90_flash_bprop" : "sdpa_sm90_flash_fprop");

    chosen_clear(&chosen);
    cudnn_provider.close(provider);
    free(provider);
}

/* Its first attention, and its first gradient of one. */
static void check_model(const struct named_model *named, enum precision precision)
{
    struct error error;
    struct model *model;
    struct plan *plan = named_plan(named, precision, true, &model, &error);
    int checked = 0;

    assert_succeeds(plan, error);
    for (size_t index = 0; index < plan->step_count; index++) {
        const struct op *op = &plan->ops[index];

        if (shape_is_attention(op) && checked == sdpa_of(op).back) {
            check_op(op, precision);
            checked++;
        }
    }
    assert_int_equal(checked, 2);
    plan_destroy(plan);
    model_destroy(model);
}

TEST(a_vision_transformer_has_exact_plans)
{
    check_model(&named_vit_base, PRECISION_BF16);
}

TEST(gpt2_has_exact_plans)
{
    check_model(&named_gpt2, PRECISION_BF16);
    check_model(&named_gpt2, PRECISION_FP16);
}

/* Its gradient takes a call for each sample and group. */
TEST(llama_has_exact_plans_with_grouped_queries_and_a_long_context)
{
    check_model(
        &(struct named_model){"Llama",
                              "model: {name: llama, depth: 1, heads: 32, kv_heads: 8, width: 4096}",
                              2, 8192, 256},
        PRECISION_BF16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_vision_transformer_has_exact_plans),
        cmocka_unit_test(gpt2_has_exact_plans),
        cmocka_unit_test(llama_has_exact_plans_with_grouped_queries_and_a_long_context),
    };

    /* cuDNN then finds it loaded under the driver's name. */
    if (!dlopen(STAND_IN_DRIVER, RTLD_NOW)) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return cmocka_run_group_tests(tests, load_cudnn, NULL);
}
