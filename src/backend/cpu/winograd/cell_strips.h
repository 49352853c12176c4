/* The kernel of cell_multiply(), to be included once for each instruction set. It takes:
 *
 *   NAMED(name)            that set's own name for something
 *   TARGET                 the attribute that selects it
 *   WIDTH                  the floats in one of its vectors
 *   MAX_ROWS              how many lines of sums its registers hold, up to 16
 *   PAIRED_ROWS            and how many for each of a pair, up to 12; 0 if that is too few to pay
 *   MULTIPLY_ADD(a, b, c)  a * b + c, of vectors
 */

#define VECTOR NAMED(vector)
typedef float VECTOR __attribute__((vector_size(WIDTH * sizeof(float)), may_alias));

/* A strip of the left factor, and the right factors that meet it in registers. */
struct NAMED(strip) {
    size_t point;
    struct range terms;
    size_t first; /* row */
    size_t right; /* the first factor */
};

/* One column of a strip of the left factor, times one row of each right one. */
TARGET INLINE void NAMED(add_term)(VECTOR sums[][CELL_PAIR][LINE / WIDTH], size_t rows,
                                   size_t rights, const float *left, size_t down,
                                   const float *right, ptrdiff_t apart)
{
    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        const VECTOR value = left[row * down] - (VECTOR){0};

        UNROLLED
        for (size_t r = 0; r < rights; r++) {
            UNROLLED
            for (size_t i = 0; i < LINE / WIDTH; i++)
                sums[row][r][i] = MULTIPLY_ADD(
                    value, ((const VECTOR *)(right + (r ? apart : 0)))[i], sums[row][r][i]);
        }
    }
}

TARGET INLINE void NAMED(store_strip)(const struct cell_product *product, struct NAMED(strip) strip,
                                      VECTOR sums[][CELL_PAIR][LINE / WIDTH], size_t rows,
                                      size_t rights)
{
    const bool add = product->add;

    UNROLLED
    for (size_t r = 0; r < rights; r++) {
        float *result = product->result[strip.right + r] + strip.point * LINE + strip.first * CELL;

        UNROLLED
        for (size_t row = 0; row < rows; row++) {
            VECTOR *line = (VECTOR *)(result + row * CELL);

            UNROLLED
            for (size_t i = 0; i < LINE / WIDTH; i++) {
                if (add)
                    sums[row][r][i] += line[i];
                line[i] = sums[row][r][i];
            }
        }
    }
}

TARGET INLINE void NAMED(multiply_strip)(const struct cell_product *product,
                                         struct NAMED(strip) strip, size_t rows, size_t rights)
{
    const size_t point = strip.point;
    const ptrdiff_t apart = rights > 1 ? product->right[1] - product->right[0] : 0;
    const float *right =
        product->right[strip.right] + point * product->right_step + strip.terms.first * LINE;
    const float *end = right + strip.terms.count * LINE;
    VECTOR sums[MAX_ROWS][CELL_PAIR][LINE / WIDTH];

    UNROLLED
    for (size_t row = 0; row < rows; row++) {
        UNROLLED
        for (size_t i = 0; i < LINE / WIDTH; i++)
            sums[row][0][i] = sums[row][1][i] = (VECTOR){0};
    }

    if (product->across_tiles) {
        const float *left =
            product->left + point * product->left_step + strip.terms.first * LINE + strip.first;

#pragma GCC unroll 2
        for (; right < end; right += LINE, left += LINE)
            NAMED(add_term)(sums, rows, rights, left, 1, right, apart);
    } else {
        for (const float *left = product->left + point * LINE + strip.first * CELL; right < end;
             left += product->left_step) {
            UNROLLED
            for (size_t row = 0; row < rows; row++)
                __builtin_prefetch(left + row * CELL + LINE, 0, 2);
#pragma GCC unroll 4
            for (size_t k = 0; k < LINE; k++, right += LINE)
                NAMED(add_term)(sums, rows, rights, left + k, CELL, right, apart);
        }
    }
    NAMED(store_strip)(product, strip, sums, rows, rights);
}

#define STRIP(rows, most, rights)                                                                  \
    if (height == (rows) && (rows) <= (most))                                                      \
        NAMED(multiply_strip)(product, strip, MIN_OF(rows, most), rights);
#define STRIPS(below, most, rights)                                                                \
    STRIP((below) + 4, most, rights)                                                               \
    STRIP((below) + 3, most, rights)                                                               \
    STRIP((below) + 2, most, rights) STRIP((below) + 1, most, rights)

TARGET INLINE void NAMED(multiply_rights)(const struct cell_product *product,
                                          struct NAMED(strip) strip, size_t height)
{
#if PAIRED_ROWS > 0
    if (product->rights == CELL_PAIR) {
        STRIPS(8, PAIRED_ROWS, CELL_PAIR)
        STRIPS(4, PAIRED_ROWS, CELL_PAIR)
        STRIPS(0, PAIRED_ROWS, CELL_PAIR)
        return;
    }
#endif
    for (; strip.right < product->rights; strip.right++) {
        STRIPS(12, MAX_ROWS, 1)
        STRIPS(8, MAX_ROWS, 1)
        STRIPS(4, MAX_ROWS, 1)
        STRIPS(0, MAX_ROWS, 1)
    }
}

/* The strips are as even as can be, since a low one waits for its own sums. */
TARGET static void NAMED(multiply)(struct cell_product *product)
{
    const size_t max_rows = product->across_tiles ? LINE : product->tiles[0][0].count;
    const size_t tallest = product->rights > 1 && PAIRED_ROWS > 0 ? PAIRED_ROWS : MAX_ROWS;
    const size_t turns = DIVIDE_UP(max_rows, tallest) * CELL_POINTS;
    const size_t shares[] = {DIVIDE_UP(product->pace[0] * product->rights, turns),
                             DIVIDE_UP(product->pace[1] * product->rights, turns)};

    for (size_t point = 0; point < CELL_POINTS; point++) {
        const struct range tiles =
            product->tiles[cell_is_far(point / CELL_SIDE)][cell_is_far(point % CELL_SIDE)];
        const struct range rows = product->across_tiles ? (struct range){0, LINE} : tiles;
        const struct range terms =
            product->across_tiles ? tiles : (struct range){0, product->depth};
        const size_t strips = DIVIDE_UP(rows.count, tallest);
        const size_t each = rows.count / MAX_OF(strips, 1);
        size_t first = rows.first;

        for (size_t strip = 0; strip < strips; strip++) {
            const size_t height = each + (strip < rows.count - each * strips);

            prefetch_next(&product->prefetches[0], shares[0]);
            prefetch_next(&product->prefetches[1], shares[1]);
            NAMED(multiply_rights)(product, (struct NAMED(strip)){point, terms, first, 0}, height);
            first += height;
        }
    }
}

#undef STRIPS
#undef STRIP
#undef VECTOR
#undef NAMED
#undef TARGET
#undef WIDTH
#undef MAX_ROWS
#undef PAIRED_ROWS
#undef MULTIPLY_ADD
