/* What a plan for a GPU fuses, against the reference. A plan that is not fused there leaves a note.
 */
#include "support/fusion_cases.h"
#include "support/unit.h"

static void run_variants(const char *name, graph_case *build)
{
    bool ran[OP_KINDS];

    for (int variant = 0; variant < FUSION_VARIANTS; variant++)
        graph_trial_run(name, build, variant, ran);
}

TEST(attention_agrees)
{
    run_variants("attention", fusion_attention);
    run_variants("causal attention", fusion_causal_attention);
}

TEST(epilogues_agree)
{
    run_variants("feed forward", fusion_feed_forward);
    run_variants("convolution sums", fusion_convolution_sums);
}

TEST(masks_agree)
{
    run_variants("residual block", fusion_residual_block);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_agrees),
        cmocka_unit_test(epilogues_agree),
        cmocka_unit_test(masks_agree),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
