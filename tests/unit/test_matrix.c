/* The CPU's matrix products against plain loops, at every kind of edge and over several blocks. */
#include "support/unit.h"

#include "backend/cpu/matrix.h"
#include "backend/op.h"
#include "base/random.h"

#include <stdlib.h>

#ifdef STINT_ONEDNN
/* Small whole numbers, whose sums are exact in any order. The last row has no gap after it. */
static float *filled(size_t rows, size_t columns, size_t stride, struct random_stream *random)
{
    const size_t count = (rows - 1) * stride + columns;
    float *values = malloc(count * sizeof *values);

    assert_non_null(values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_below(random, 17) - 8;
    return values;
}

static struct factor factor_of(size_t rows, size_t columns, bool transposed,
                               struct random_stream *random)
{
    const size_t length = transposed ? rows : columns;
    const size_t stride = length + random_below(random, 3);

    return (struct factor){filled(transposed ? columns : rows, length, stride, random), stride,
                           transposed};
}

static float element(struct factor factor, size_t row, size_t column)
{
    return factor
        .values[factor.transposed ? column * factor.stride + row : row * factor.stride + column];
}

static void check_product(size_t rows, size_t columns, size_t depth, unsigned variant, void *work)
{
    struct random_stream random = random_stream(rows, RANDOM_TESTS, columns, depth);
    struct matrix_product product = {rows, columns, depth, .stride = columns + 1,
                                     .add = variant & 4};

    product.left = factor_of(rows, depth, variant & 1, &random);
    product.right = factor_of(depth, columns, variant & 2, &random);

    struct random_stream same = random;
    float *before = filled(rows, columns, product.stride, &same);
    product.result = filled(rows, columns, product.stride, &random);
    matrix_multiply(&product, work);

    for (size_t i = 0; i + 1 < rows * product.stride; i++) {
        const size_t column = i % product.stride;
        float expected = product.add || column == columns ? before[i] : 0;

        for (size_t k = 0; k < depth && column < columns; k++)
            expected +=
                element(product.left, i / product.stride, k) * element(product.right, k, column);
        require(product.result[i] == expected, "%zu by %zu by %zu, variant %u: %zu is %g, not %g",
                rows, columns, depth, variant, i, product.result[i], expected);
    }

    free(product.result);
    free(before);
    free((void *)product.right.values);
    free((void *)product.left.values);
}

TEST(products_are_exact_and_stay_inside_their_matrices)
{
    static const size_t large[][3] = {{3100, 3, 5}, {790, 9, 256}, {7, 530, 515}, {13, 256, 256}};
    void *work = aligned_alloc(OP_ALIGNMENT, MATRIX_WORK_BYTES);

    assert_non_null(work);
    for (unsigned variant = 0; variant < 8; variant++) {
        for (size_t rows = 1; rows <= 17; rows++) {
            for (size_t columns = 1; columns <= 66; columns++)
                check_product(rows, columns, 1 + (rows + columns) % 11, variant, work);
        }
        for (size_t i = 0; i < COUNT_OF(large); i++)
            check_product(large[i][0], large[i][1], large[i][2], variant, work);
    }
    free(work);
}
#else
TEST(products_are_exact_and_stay_inside_their_matrices)
{
    print_message("this build has no matrix kernel\n");
    skip();
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_exact_and_stay_inside_their_matrices),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
