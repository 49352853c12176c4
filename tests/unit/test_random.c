#include "support/unit.h"

#include "base/random.h"

#include <math.h>

/* Random123's known answer for a zero key and counter. Stored runs depend on these numbers. */
TEST(the_stream_is_philox)
{
    struct random_stream stream = random_stream(0, 0, 0, 0);

    assert_int_equal(random_word(&stream), 0x16554d9eca36314c);
    assert_int_equal(random_word(&stream), 0xdb20fe9d672d0fdc);
    assert_int_equal(random_word(&stream), 0xd7e772cee186176b);
    assert_int_equal(random_word(&stream), 0x7e68b68aec7ba23b);
}

TEST(a_permutation_takes_each_value_once)
{
    static const uint64_t counts[] = {1, 2, 3, 63, 64, 65, 1000, 4097};

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const struct random_permutation permutation =
            random_permutation(random_stream(1, RANDOM_TESTS, i, 0), counts[i]);
        bool seen[4097] = {false};

        for (uint64_t position = 0; position < counts[i]; position++) {
            const uint64_t value = random_permute(&permutation, position);

            require(value < counts[i] && !seen[value], "position %d repeats", (int)position);
            seen[value] = true;
        }
    }
}

TEST(each_pair_is_as_likely_to_lead_a_permutation)
{
    enum {
        COUNT = 6,
        KEYS = 30000
    };
    int tally[COUNT][COUNT] = {{0}};

    for (uint64_t key = 0; key < KEYS; key++) {
        const struct random_permutation permutation =
            random_permutation(random_stream(1, RANDOM_TESTS, key, 0), COUNT);

        tally[random_permute(&permutation, 0)][random_permute(&permutation, 1)]++;
    }

    /* 1000 are expected of each pair, give or take 31. */
    for (int first = 0; first < COUNT; first++) {
        for (int second = 0; second < COUNT; second++)
            assert_in_range(tally[first][second], first == second ? 0 : 870, 1130);
    }
}

TEST(normal_numbers_have_mean_0_and_variance_1)
{
    struct random_stream stream = random_stream(1, RANDOM_TESTS, 0, 0);
    double sum = 0;
    double squares = 0;

    for (int i = 0; i < 40000; i++) {
        const double value = random_normal(&stream);

        sum += value;
        squares += value * value;
    }
    assert_true(fabs(sum / 40000) < 0.02);
    assert_true(fabs(squares / 40000 - 1) < 0.03);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stream_is_philox),
        cmocka_unit_test(a_permutation_takes_each_value_once),
        cmocka_unit_test(each_pair_is_as_likely_to_lead_a_permutation),
        cmocka_unit_test(normal_numbers_have_mean_0_and_variance_1),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
