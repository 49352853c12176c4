/* Layer norm, position embedding and attention, against their references and against finite
 * differences. */
#include "support/trial.h"
#include "support/unit.h"

static struct trial layer_norm_trial(struct extent extent, bool with_dweight, bool with_dbias)
{
    const uint64_t inputs = OPERAND(X) | OPERAND(WEIGHT);

    return (struct trial){
        .op = {.in = extent, .out = extent, .epsilon = 1e-6F},
        .passes = {{OP_LAYER_NORM, inputs | OPERAND(BIAS), OPERAND(Y) | OPERAND(SAVED)},
                   {OP_LAYER_NORM_BACK, inputs | OPERAND(SAVED) | OPERAND(DY),
                    OPERAND(DX) | with_dweight * OPERAND(DWEIGHT) | with_dbias * OPERAND(DBIAS)}},
    };
}

TEST(layer_norms_agree)
{
    static const struct extent extents[] = {
        {2, 3, 2, 5}, {3, 9, 8, 8}, {2, 1, 5, 37}, {2, 1, 3, 192}, {3, 1, 1, 520},
    };

    for (size_t i = 0; i < 4 * COUNT_OF(extents); i++) {
        const struct trial trial = layer_norm_trial(extents[i / 4], i & 1, i & 2);

        trial_run(&trial);
    }
}

static void shift_far_from_zero(const struct op *op, double *const *at)
{
    for (size_t i = 0; i < extent_count(op->in); i++)
        at[ROLE_X][i] += 100;
}

TEST(layer_norm_keeps_a_variance_that_is_small_beside_the_mean)
{
    struct trial trial = layer_norm_trial((struct extent){2, 1, 5, 96}, true, true);

    trial.prepare = shift_far_from_zero;
    trial.looseness = 10;
    trial_run(&trial);
}

TEST(position_embeddings_agree)
{
    static const struct extent extents[] = {{3, 2, 2, 32}, {2, 3, 1, 5}, {1, 1, 1, 520}};
    static const uint64_t wanted[] = {OPERAND(DX) | OPERAND(DWEIGHT) | OPERAND(DBIAS), OPERAND(DX),
                                      OPERAND(DWEIGHT), OPERAND(DX) | OPERAND(DBIAS)};

    for (size_t i = 0; i < 8 * COUNT_OF(extents); i++) {
        const struct extent in = extents[i / 8];
        const bool token = i & 4;

        trial_run(&(struct trial){
            .op = {.in = in, .out = {in.samples, 1, in.height * in.width + token, in.channels}},
            .passes = {{OP_EMBED, OPERAND(X) | OPERAND(WEIGHT) | token * OPERAND(BIAS), OPERAND(Y)},
                       {OP_EMBED_BACK, OPERAND(DY), wanted[i % 4] & ~(!token * OPERAND(DBIAS))}},
        });
    }
}

static struct trial attention_trial(int samples, int tokens, int heads, int depth)
{
    return (struct trial){
        .op = {.in = {samples, 1, tokens, 3 * heads * depth},
               .out = {samples, 1, tokens, heads * depth},
               .heads = heads},
        .passes = {{OP_ATTENTION, OPERAND(X), OPERAND(Y) | OPERAND(ATTENTION) | OPERAND(WORK)},
                   {OP_ATTENTION_BACK, OPERAND(X) | OPERAND(ATTENTION) | OPERAND(DY),
                    OPERAND(DX) | OPERAND(WORK)}},
    };
}

TEST(attention_agrees)
{
    static const int cases[][4] = {
        {2, 5, 3, 8}, {1, 16, 1, 16}, {3, 1, 2, 4},   {2, 7, 2, 3},
        {2, 4, 3, 1}, {1, 69, 2, 32}, {2, 197, 1, 8}, {1, 261, 1, 4},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct trial trial =
            attention_trial(cases[i][0], cases[i][1], cases[i][2], cases[i][3]);

        trial_run(&trial);
    }
}

/* Adds 144 to every score, whose exponential fp32 cannot hold. */
static void raise_scores(const struct op *op, double *const *at)
{
    for (size_t start = 0; start < extent_count(op->in); start += (size_t)op->in.channels) {
        at[ROLE_X][start] = 24;
        at[ROLE_X][start + (size_t)op->out.channels] = 24;
    }
}

TEST(attention_survives_large_scores)
{
    struct trial trial = attention_trial(2, 9, 1, 16);

    trial.prepare = raise_scores;
    trial.looseness = 10;
    trial_run(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layer_norms_agree),
        cmocka_unit_test(layer_norm_keeps_a_variance_that_is_small_beside_the_mean),
        cmocka_unit_test(position_embeddings_agree),
        cmocka_unit_test(attention_agrees),
        cmocka_unit_test(attention_survives_large_scores),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
