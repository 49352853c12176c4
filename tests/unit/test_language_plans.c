/* The plans of gpt and llama: how their memory grows, and the logits of one position. */
#include "support/graph_trial.h"
#include "support/unit.h"

#include "model/create.h"
#include "model/plan.h"

#include <math.h>

static const char *const models[] = {"model: {name: gpt, depth: 8, heads: 2, width: 16}",
                                     "model: {name: llama, depth: 8, heads: 2, width: 16}"};

static struct model *model_of(const char *yaml, int context, int vocabulary)
{
    static config_schema schema = {model_keys, decoder_keys, NULL};
    struct sample_shape form = {0};
    struct error error;
    struct config *config = config_parse(schema, "the test", yaml, &error);

    sample_set_tokens(&form, context, vocabulary);
    struct model *model = config ? model_create(config, NULL, &form, &error) : NULL;
    assert_succeeds(model, error);
    config_destroy(config);
    return model;
}

static double scratch_of(const char *yaml, int context, int vocabulary, struct plan_options options)
{
    struct model *model = model_of(yaml, context, vocabulary);
    struct error error;

    options.micro_batch = options.batch = 1;
    struct plan *plan = plan_create(model, &options, &error);
    assert_succeeds(plan, error);

    const double bytes = (double)plan->scratch_bytes;
    plan_destroy(plan);
    model_destroy(model);
    return bytes;
}

TEST(memory_is_linear_in_the_context)
{
    for (size_t i = 0; i < COUNT_OF(models); i++)
        assert_true(scratch_of(models[i], 1 << 16, 50, (struct plan_options){0}) <=
                    65 * scratch_of(models[i], 1 << 10, 50, (struct plan_options){0}));
}

/* Nor does the tied table's gradient, which is summed where it is to lie. */
TEST(the_logits_never_exist_whole)
{
    const double piece = 256 * 1e6 * sizeof(float);

    for (size_t i = 0; i < COUNT_OF(models); i++)
        assert_true(scratch_of(models[i], 4096, 1000000, (struct plan_options){0}) < 1.1 * piece);
    assert_true(scratch_of(models[0], 1, 1000000, (struct plan_options){0}) < 5e6);
}

TEST(recomputing_saves_memory)
{
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        const double kept = scratch_of(models[i], 4096, 50, (struct plan_options){0});

        assert_true(scratch_of(models[i], 4096, 50, (struct plan_options){.least_saving = 1}) <
                    0.8 * kept);
        assert_true(scratch_of(models[i], 4096, 50, (struct plan_options){.block_limit = 1}) <
                    0.3 * kept);
    }
}

enum {
    TOKENS = 5,
    VOCABULARY = 7,
    MAX_FLOATS = 1 << 16
};

/* Of two samples, on the reference. */
static void evaluate(const struct model *model, bool one_position, double *targets, double *outputs)
{
    static double state[MAX_FLOATS];
    const struct plan_options options = {2, 2, .forward_only = true, .one_position = one_position};
    double inputs[2 * TOKENS] = {3, 1, 4, 1, 5, 2, 6, 5, 3, 5};
    struct error error;
    struct plan *plan = plan_create(model, &options, &error);

    assert_succeeds(plan, error);
    assert_true(model->state_count <= MAX_FLOATS);
    for (size_t i = 0; i < model->state_count; i++)
        state[i] = sin((double)(i * i));
    reference_run_all(plan->ops, plan->op_count, plan->scratch_bytes,
                      (double *[SPACE_COUNT]){[SPACE_STATE] = state,
                                              [SPACE_INPUT] = inputs,
                                              [SPACE_TARGET] = targets,
                                              [SPACE_OUTPUT] = outputs});
    plan_destroy(plan);
}

TEST(the_logits_of_one_position_give_that_positions_loss)
{
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        struct model *model = model_of(models[i], TOKENS, VOCABULARY);
        double positions[2 * TOKENS] = {[0] = 1, [TOKENS] = 4};
        double targets[2 * TOKENS] = {-1, 6, -1, -1, -1, -1, -1, -1, -1, 6};
        double logits[2][VOCABULARY];
        double losses[4];

        evaluate(model, true, positions, logits[0]);
        evaluate(model, false, targets, losses);
        for (int sample = 0; sample < 2; sample++) {
            double total = 0;

            for (int id = 0; id < VOCABULARY; id++)
                total += exp(logits[sample][id]);
            assert_true(fabs(log(total) - logits[sample][6] - losses[sample]) < 1e-6);
            assert_true(fabs(losses[2 + sample] - 1.0 / TOKENS) < 1e-6);
        }
        model_destroy(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_linear_in_the_context),
        cmocka_unit_test(the_logits_never_exist_whole),
        cmocka_unit_test(recomputing_saves_memory),
        cmocka_unit_test(the_logits_of_one_position_give_that_positions_loss),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
