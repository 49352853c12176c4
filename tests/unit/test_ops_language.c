/* The cross entropy of a language model's long rows, against its reference. */
#include "support/trial.h"
#include "support/unit.h"

/* Every third row does not count, and all have logits whose exponential fp32 cannot hold. */
static void mask_and_raise(const struct op *op, double *const *at)
{
    for (int row = 1; row < op->in.samples; row += 3)
        at[ROLE_TARGET][row] = -1;
    for (size_t i = 0; i < extent_count(op->in); i++)
        at[ROLE_X][i] = 3 * at[ROLE_X][i] + 100;
}

TEST(cross_entropies_agree)
{
    static const int classes[] = {2, 31, 256, 1037};

    for (size_t i = 0; i < 4 * COUNT_OF(classes); i++) {
        const struct extent logits = {7, 1, 1, classes[i / 4]};

        trial_run(&(struct trial){
            .op = {.in = logits,
                   .out = logits,
                   .source = ELEMENT_I32,
                   .scale = 0.125F,
                   .smoothing = i % 2 ? 0.1F : 0},
            .passes = {{OP_CROSS_ENTROPY,
                        OPERAND(X) | OPERAND(TARGET) | (i % 4 == 1) * OPERAND(SCALER),
                        OPERAND(SAMPLE_LOSS) | (i % 4 != 3) * OPERAND(DX)}},
            .prepare = mask_and_raise,
        });
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cross_entropies_agree),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
