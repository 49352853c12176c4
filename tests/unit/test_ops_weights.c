/* What imported models ask of convolutions and norms: weights that are computed, transposed and
 * one-dimensional convolutions, and large depthwise windows. */
#include "support/trial.h"
#include "support/unit.h"

struct convolution {
    struct extent in;
    int outputs;
    struct window window;
    int groups;
};

static struct trial trial_of(const struct convolution *convolution)
{
    struct trial trial = trial_of_convolution(convolution->in, convolution->outputs,
                                              convolution->window, convolution->groups);

    trial.prepare = trial_leave_as_drawn;
    trial.looseness = 3; /* for Winograd's method */
    return trial;
}

TEST(convolutions_take_computed_weights)
{
    static const struct convolution cases[] = {
        {{2, 7, 6, 5}, 19, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}, 1},
        {{4, 8, 8, 32}, 32, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}, 1},
        {{3, 1, 1, 40}, 4, {{1, 1}, {1, 1}, {0, 0}, {1, 1}}, 1},
        {{2, 6, 6, 24}, 24, {{3, 3}, {2, 2}, {1, 1}, {1, 1}}, 24},
        {{2, 5, 5, 12}, 18, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}, 3},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial trial = trial_of(&cases[i]);

        trial.computed_weights = true;
        trial_run(&trial);
    }
}

TEST(linear_layers_take_computed_weights)
{
    for (int rows = 3; rows < 50; rows += 37) {
        struct trial trial = trial_of(
            &(struct convolution){{rows, 1, 1, 21}, 34, {{1, 1}, {1, 1}, {0, 0}, {1, 1}}, 1});

        trial.passes[0].kind = OP_LINEAR;
        trial.passes[1].kind = OP_LINEAR_DATA;
        trial.passes[2].kind = OP_LINEAR_WEIGHTS;
        trial.computed_weights = true;
        trial_run(&trial);
    }
}

TEST(norms_and_activations_take_computed_weights)
{
    const struct extent extent = {2, 3, 5, 19};
    const uint64_t biased = OPERAND(X) | OPERAND(BIAS);
    const struct op op = {.in = extent, .out = extent, .epsilon = 1e-5F};
    struct trial trials[] = {
        trial_of_norm(extent, true, false, false, false),
        {op, {{OP_LAYER_NORM, biased | OPERAND(WEIGHT), OPERAND(Y) | OPERAND(SAVED)}}},
        {op, {{OP_ACTIVATE, biased, OPERAND(Y)}}},
        {op, {{OP_GATE, biased, OPERAND(Y)}}},
    };

    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        trials[i].computed_weights = true;
        trial_run(&trials[i]);
    }
}

/* As forward passes of transposed convolutions, the data gradients have output padding, gaps
 * between their windows, and padding wider than a window. The last three are of signals. */
TEST(transposed_and_one_dimensional_convolutions_agree)
{
    static const struct convolution cases[] = {
        {{2, 8, 8, 6}, 10, {{2, 2}, {2, 2}, {0, 0}, {1, 1}}, 1},
        {{2, 8, 10, 32}, 8, {{3, 3}, {2, 2}, {1, 1}, {1, 1}}, 1},
        {{1, 10, 9, 3}, 16, {{4, 4}, {2, 2}, {1, 1}, {1, 1}}, 1},
        {{2, 10, 9, 4}, 6, {{2, 1}, {3, 3}, {0, 0}, {1, 1}}, 2},
        {{2, 10, 8, 5}, 7, {{3, 3}, {2, 3}, {2, 1}, {2, 2}}, 1},
        {{2, 4, 5, 16}, 16, {{2, 3}, {2, 1}, {3, 4}, {1, 1}}, 1},
        {{2, 1, 50, 3}, 17, {{1, 9}, {1, 4}, {0, 4}, {1, 1}}, 1},
        {{2, 1, 33, 32}, 32, {{1, 3}, {1, 1}, {0, 4}, {1, 4}}, 1},
        {{2, 1, 20, 16}, 32, {{1, 4}, {1, 2}, {0, 1}, {1, 1}}, 16},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial trial = trial_of(&cases[i]);

        trial.evaluating = i % 2;
        trial_run(&trial);
    }
}

TEST(depthwise_convolutions_with_large_windows_agree)
{
    static const struct convolution cases[] = {
        {{2, 7, 7, 32}, 32, {{7, 7}, {1, 1}, {3, 3}, {1, 1}}, 32},
        {{2, 9, 12, 21}, 21, {{5, 5}, {2, 2}, {2, 2}, {1, 1}}, 21},
        {{1, 22, 83, 3}, 3, {{5, 4}, {1, 1}, {2, 0}, {1, 1}}, 3},
        {{2, 8, 9, 16}, 16, {{3, 3}, {1, 2}, {2, 3}, {2, 3}}, 16},
        {{2, 1, 40, 18}, 18, {{1, 31}, {1, 1}, {0, 15}, {1, 1}}, 18},
        {{3, 2, 2, 8}, 8, {{7, 7}, {1, 1}, {3, 3}, {1, 1}}, 8},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial trial = trial_of(&cases[i]);

        trial_run(&trial);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_take_computed_weights),
        cmocka_unit_test(linear_layers_take_computed_weights),
        cmocka_unit_test(norms_and_activations_take_computed_weights),
        cmocka_unit_test(transposed_and_one_dimensional_convolutions_agree),
        cmocka_unit_test(depthwise_convolutions_with_large_windows_agree),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
