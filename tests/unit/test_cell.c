/* The products of Winograd's method against plain loops: the kernel that this processor takes, and
 * that for AVX-512 in whatever instructions it has. */
#include "support/unit.h"

#include "backend/cpu/kernel.h"
#include "backend/cpu/winograd/cell.h"
#include "base/random.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wpsabi"

#define NAMED(name) name##_as_avx512
#define TARGET
#define WIDTH 16
#define MAX_ROWS 16
#define PAIRED_ROWS 12
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#include "backend/cpu/winograd/cell_strips.h"

enum {
    MAX_TILES = 35,
    DEPTH = 2 * LINE,
    HALF = (MAX_TILES + 1) * CELL, /* the second of a pair lies there */
    FLOATS = 2 * HALF
};

static _Alignas(64) float left[FLOATS], right[FLOATS], before[FLOATS], result[FLOATS];

/* Small whole numbers, whose sums are exact in any order. */
static void fill(float *values, struct random_stream *random)
{
    for (size_t i = 0; i < FLOATS; i++)
        values[i] = (float)random_below(random, 17) - 8;
}

static float expected_at(const struct cell_product *product, size_t which, size_t row, size_t point,
                         size_t column)
{
    const float old = before[which * HALF + row * CELL + point * LINE + column];
    float sum = product->add ? old : 0;

    if (point == CELL_POINTS || which >= product->rights)
        return old;

    const struct range tiles =
        product->tiles[cell_is_far(point / CELL_SIDE)][cell_is_far(point % CELL_SIDE)];
    const float *plane = product->right[which] + point * product->right_step + column;
    if (product->across_tiles ? row >= LINE : row - tiles.first >= tiles.count)
        return old;

    for (size_t k = tiles.first; product->across_tiles && k < tiles.first + tiles.count; k++)
        sum += left[point * product->left_step + k * LINE + row] * plane[k * LINE];
    for (size_t k = 0; !product->across_tiles && k < product->depth; k++)
        sum += left[k / LINE * product->left_step + row * CELL + point * LINE + k % LINE] *
               plane[k * LINE];
    return sum;
}

static void check_kernel(void (*multiply)(struct cell_product *product))
{
    struct random_stream random = random_stream(1, RANDOM_TESTS, 0, 0);

    fill(left, &random);
    fill(right, &random);
    fill(before, &random);
    for (size_t i = 0; i < (size_t)8 * MAX_TILES; i++) {
        const size_t tiles = 1 + i / 8;
        const size_t third = tiles / 3;
        struct cell_product product = {
            .across_tiles = i & 1,
            .tiles = {{{0, tiles}, {third, tiles - third}}, {{0, 2 * third}, {third, third}}},
            .depth = DEPTH,
            .left = left,
            .left_step = i & 1 ? plane_floats(tiles) : tiles * CELL,
            .rights = i & 4 ? CELL_PAIR : 1,
            .right = {right + HALF, right},
            .right_step = plane_floats(MAX_TILES),
            .result = {memcpy(result, before, sizeof result), result + HALF},
            .add = i & 2,
        };

        multiply(&product);
        for (size_t at = 0; at < FLOATS; at++) {
            const float expected =
                expected_at(&product, at / HALF, at % HALF / CELL, at % CELL / LINE, at % LINE);

            require(result[at] == expected, "case %zu: %zu is %g, not %g", i, at, result[at],
                    expected);
        }
    }
}

TEST(products_are_exact_and_leave_other_rows_alone)
{
    check_kernel(multiply_as_avx512);
#ifdef STINT_ONEDNN
    check_kernel(cell_multiply);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_exact_and_leave_other_rows_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
