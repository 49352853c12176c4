/* Convolutions at the sizes where each of the CPU's ways is taken: Winograd's method, matrix
 * products, and bands. */
#include "support/trial.h"
#include "support/unit.h"

struct convolution {
    struct extent in;
    int outputs;
    struct window window;
};

static void try_convolutions(const struct convolution *cases, size_t count)
{
    for (const struct convolution *next = cases; next < cases + count; next++) {
        struct trial trial = trial_of_convolution(next->in, next->outputs, next->window, 1);

        trial.prepare = trial_leave_as_drawn;
        trial.looseness = 3; /* Winograd's method rounds about five times worse than a plain sum */
        trial_run(&trial);
    }
}

/* Whole, ragged and short tiles, any padding, and more than one batch, block and depth, with
 * kernels that are kept and that are not. */
TEST(three_by_three_convolutions_agree)
{
    static const struct convolution cases[] = {
        {{4, 8, 8, 32}, 32, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{4, 7, 7, 144}, 80, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{4, 6, 5, 144}, 160, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{33, 5, 6, 544}, 32, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{2, 2, 61, 32}, 32, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{2, 14, 14, 32}, 64, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{2, 12, 12, 33}, 40, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{3, 27, 25, 32}, 48, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{2, 13, 10, 48}, 32, {{3, 3}, {1, 1}, {0, 2}, {1, 1}}},
        {{2, 10, 12, 32}, 32, {{3, 3}, {1, 1}, {3, 0}, {1, 1}}},
    };

    try_convolutions(cases, COUNT_OF(cases));
}

/* More than one batch of rows, and pixels that lie in several windows or in none. */
TEST(strided_and_pointwise_convolutions_agree)
{
    static const struct convolution cases[] = {
        {{3, 29, 27, 32}, 16, {{3, 3}, {2, 2}, {1, 1}, {1, 1}}},
        {{2, 17, 17, 33}, 40, {{1, 1}, {1, 1}, {0, 0}, {1, 1}}},
        {{2, 7, 8, 32}, 16, {{1, 1}, {2, 2}, {0, 0}, {1, 1}}},
        {{2, 5, 5, 32}, 16, {{1, 1}, {1, 1}, {1, 0}, {1, 1}}},
        {{2, 9, 11, 32}, 17, {{2, 3}, {1, 2}, {2, 1}, {2, 3}}},
        {{2, 20, 21, 3}, 18, {{7, 7}, {2, 2}, {3, 3}, {1, 1}}},
        {{2, 9, 8, 32}, 24, {{4, 4}, {4, 4}, {0, 0}, {1, 1}}},
    };

    try_convolutions(cases, COUNT_OF(cases));
}

/* Windows of 1 to 147 taps, and more than one band of rows. */
TEST(convolutions_of_few_channels_agree)
{
    static const struct convolution cases[] = {
        {{3, 28, 28, 1}, 32, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}},
        {{2, 20, 23, 3}, 64, {{7, 7}, {2, 2}, {3, 3}, {1, 1}}},
        {{2, 9, 11, 4}, 16, {{2, 3}, {1, 2}, {2, 1}, {2, 3}}},
        {{2, 5, 5, 1}, 48, {{1, 1}, {1, 1}, {0, 0}, {1, 1}}},
        {{2, 9, 8, 1}, 16, {{7, 1}, {3, 1}, {0, 0}, {1, 1}}},
        {{1, 3, 410, 2}, 16, {{3, 3}, {1, 1}, {0, 1}, {1, 1}}},
    };

    try_convolutions(cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_by_three_convolutions_agree),
        cmocka_unit_test(convolutions_of_few_channels_agree),
        cmocka_unit_test(strided_and_pointwise_convolutions_agree),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
