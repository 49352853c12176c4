/* A strip of the left factor stays in the first cache, and meets a few vectors of the right one at
 * a time in a tile of registers. */
#include "backend/cpu/block.h"

#include "backend/cpu/isa/vector.h"
#include "backend/cpu/transpose.h"

enum {
    LOW = 4,
    TALL = 8,
    STRIP = VECTOR_WIDTH == 16 ? TALL : LOW, /* rows, where a tile has all its vectors */
    MAX_VECTORS = 3,
    TURN = 16 /* terms between prefetches */
};

enum form {
    FORM_PLAIN,
    FORM_TURNED,
    FORM_PAIRED
};

/* Rows past the last repeat it, and are not stored. */
struct strip {
    size_t rows;
    const float *left[TALL];
    float *results[TALL];
    size_t ahead; /* floats to the rows of the next strip, or 0 if those need no prefetch */
};

INLINE vector left_at(const float *const *left, int row, ptrdiff_t term, enum form form)
{
#if VECTOR_WIDTH == 16
    if (form == FORM_PAIRED) {
        double pair;

        memcpy(&pair, left[row] + term, sizeof pair);
        return (vector)_mm512_set1_pd(pair);
    }
#endif
    return vector_full_of(form == FORM_TURNED ? left[0][row] : left[row][term]);
}

/* The sums of the even and of the odd terms lie side by side. */
INLINE vector join_pairs(vector sums)
{
#if VECTOR_WIDTH == 16
    return _mm512_maskz_compress_ps(0x5555, sums + _mm512_movehdup_ps(sums));
#else
    return sums;
#endif
}

INLINE void store_tile(const struct block_product *product, const struct strip *strip,
                       size_t column, vector sums[][MAX_VECTORS], int height, int vectors,
                       enum form form)
{
    const int last =
        (int)MIN_OF(product->columns - column - (size_t)(vectors - 1) * VECTOR_WIDTH, VECTOR_WIDTH);
    const size_t rows = strip->rows;
    const bool add = product->add;

    UNROLLED
    for (int row = 0; row < height; row++) {
        float *result = strip->results[row] + column;

        UNROLLED
        for (int v = 0; v < vectors; v++) {
            const int count = v + 1 < vectors ? VECTOR_WIDTH : last;
            const size_t at = (size_t)v * VECTOR_WIDTH;
            vector sum = form == FORM_PAIRED ? join_pairs(sums[row][v]) : sums[row][v];

            if ((size_t)row >= rows)
                continue;
            if (add)
                sum += load_vector(result, at, count, false);
            store_vector(result, at, count, sum, false);
        }
    }
}

INLINE void multiply_tile(const struct block_product *product, const struct strip *strip,
                          size_t column, int height, int vectors, enum form form)
{
    const bool turned = form == FORM_TURNED;
    const size_t step = turned ? product->other_rows.stride : product->panel_step;
    const float *right = (turned ? product->other : product->panels) + column / VECTOR_WIDTH * step;
    const ptrdiff_t *term = product->terms;
    const ptrdiff_t *const end = term + product->depth;
    const float *left[TALL];
    vector sums[TALL][MAX_VECTORS];

    UNROLLED
    for (int row = 0; row < height; row++) {
        left[row] = strip->left[row];
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            sums[row][v] = (vector){0};
            if (v * VECTOR_WIDTH % LINE == 0)
                __builtin_prefetch(strip->results[row] + column + (size_t)v * VECTOR_WIDTH, 1);
        }
    }

    while (term < end) {
        const ptrdiff_t *const pause = term + MIN_OF(TURN, end - term);

        if (!turned && column == 0 && strip->ahead) {
            UNROLLED
            for (int row = 0; row < height; row++)
                __builtin_prefetch(left[row] + *term + strip->ahead, 0, 2);
        }
        if (product->prefetches) {
            prefetch_turn(&product->prefetches[0]);
            prefetch_turn(&product->prefetches[1]);
        }

        for (; term < pause; term += form == FORM_PAIRED ? 2 : 1) {
            const ptrdiff_t place = *term;
            vector factors[MAX_VECTORS];

            UNROLLED
            for (int v = 0; v < vectors; v++)
                factors[v] = vector_at(right + (turned ? place : 0) + (size_t)v * step);
            UNROLLED
            for (int row = 0; row < height; row++) {
                const vector value = left_at(left, row, place, form);

                UNROLLED
                for (int v = 0; v < vectors; v++)
                    sums[row][v] = multiply_add(value, factors[v], sums[row][v]);
            }

            if (turned)
                left[0] += VECTOR_WIDTH;
            else
                right += form == FORM_PAIRED ? 2 * VECTOR_WIDTH : VECTOR_WIDTH;
        }
    }
    store_tile(product, strip, column, sums, height, vectors, form);
}

typedef void tile_kernel(const struct block_product *product, const struct strip *strip,
                         size_t column);

#define TILE(name, height, vectors, form)                                                          \
    static void name(const struct block_product *product, const struct strip *strip,               \
                     size_t column)                                                                \
    {                                                                                              \
        multiply_tile(product, strip, column, height, vectors, form);                              \
    }
#define TILES(name, form)                                                                          \
    TILE(name##_low_1, LOW, 1, form)                                                               \
    TILE(name##_low_2, LOW, 2, form)                                                               \
    TILE(name##_low_3, LOW, 3, form)                                                               \
    TILE(name##_tall_1, TALL, 1, form)
#define TALL_TILES(name, form) TILE(name##_tall_2, TALL, 2, form) TILE(name##_tall_3, TALL, 3, form)

TILES(plain, FORM_PLAIN)
TILES(turned, FORM_TURNED)

#if VECTOR_WIDTH == 16
TALL_TILES(plain, FORM_PLAIN)
TALL_TILES(turned, FORM_TURNED)
TILE(paired_tall_1, TALL, 1, FORM_PAIRED)

/* By form, by whether the strip is tall, and by vectors. */
static tile_kernel *const tiles[][2][MAX_VECTORS] = {
    {{plain_low_1, plain_low_2, plain_low_3}, {plain_tall_1, plain_tall_2, plain_tall_3}},
    {{turned_low_1, turned_low_2, turned_low_3}, {turned_tall_1, turned_tall_2, turned_tall_3}},
    {{paired_tall_1}, {paired_tall_1}}};
#else
static tile_kernel *const tiles[][2][MAX_VECTORS] = {
    {{plain_low_1, plain_low_2, plain_low_3}, {plain_tall_1}},
    {{turned_low_1, turned_low_2, turned_low_3}, {turned_tall_1}}};
#endif

INLINE ptrdiff_t row_place(struct rows rows, size_t row)
{
    return rows.places ? rows.places[row] : (ptrdiff_t)(row * rows.stride);
}

/* A single vector's sums would wait for each other in a low strip. A turned strip lies in one
 * panel. */
static size_t height_of(const struct block_product *product)
{
    const bool narrow = product->columns <= VECTOR_WIDTH;

    return narrow && (!product->turned || VECTOR_WIDTH >= TALL) ? TALL : STRIP;
}

static void multiply(const struct block_product *product)
{
    const enum form form = product->turned   ? FORM_TURNED
                           : product->paired ? FORM_PAIRED
                                             : FORM_PLAIN;
    const size_t vectors = DIVIDE_UP(product->columns, VECTOR_WIDTH);
    const size_t height = height_of(product);
    struct strip strip;

    strip.ahead = product->other_rows.places ? 0 : height * product->other_rows.stride;
    for (size_t first = 0; first < product->rows; first += height) {
        strip.rows = MIN_OF(height, product->rows - first);
        UNROLLED
        for (size_t i = 0; i < TALL; i++) {
            const size_t row = first + MIN_OF(i, strip.rows - 1);

            strip.results[i] = product->result + row_place(product->result_rows, row);
            strip.left[i] = product->turned ? product->panels + row % VECTOR_WIDTH +
                                                  row / VECTOR_WIDTH * product->panel_step
                                            : product->other + row_place(product->other_rows, row);
        }

        /* Four vectors are two tiles of two, since one of one is slower. */
        for (size_t done = 0, count; done < vectors; done += count) {
            count = vectors - done == MAX_VECTORS + 1 ? 2 : MIN_OF(vectors - done, MAX_VECTORS);
            tiles[form][strip.rows > LOW][count - 1](product, &strip, done * VECTOR_WIDTH);
        }
    }
}

/* A few stored rows at a time, so that each is read in order. */
static void pack(const struct packing *packing)
{
    const struct packing own = *packing;

    for (size_t first = 0; first < own.depth; first += TALL) {
        const size_t terms = MIN_OF(TALL, own.depth - first);
        float *to = own.panels + first * VECTOR_WIDTH;

        for (size_t lane = 0; lane < own.lanes; lane += VECTOR_WIDTH, to += own.panel_step) {
            const int count = (int)MIN_OF(own.lanes - lane, VECTOR_WIDTH);
            const float *from = own.from + first * own.stride + lane;

            if (terms == TALL && count == VECTOR_WIDTH) {
                UNROLLED
                for (size_t k = 0; k < TALL; k++)
                    ((vector *)to)[k] = vector_at(from + k * own.stride);
            } else {
                for (size_t k = 0; k < terms; k++)
                    ((vector *)to)[k] = load_vector(from, k * own.stride, count, false);
            }
        }
    }
}

#if VECTOR_WIDTH == 16
#define INTRINSIC(name) _mm512_##name

/* Four floats of every fourth stored row. */
INLINE vector gather_quads(const float *from, size_t stride)
{
    const __m256 low = _mm256_loadu2_m128(from + 4 * stride, from);
    const __m256 high = _mm256_loadu2_m128(from + 12 * stride, from + 8 * stride);

    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}
#elif VECTOR_WIDTH == 8
#define INTRINSIC(name) _mm256_##name

INLINE vector gather_quads(const float *from, size_t stride)
{
    return _mm256_loadu2_m128(from + 4 * stride, from);
}
#endif

/* Four terms of a whole panel. */
INLINE void transpose_terms(float *to, const float *from, size_t stride)
{
#ifdef INTRINSIC
    vector rows[4];

    UNROLLED
    for (size_t i = 0; i < 4; i++)
        rows[i] = gather_quads(from + i * stride, stride);

    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        const vector upper = half ? INTRINSIC(unpackhi_ps)(rows[0], rows[1])
                                  : INTRINSIC(unpacklo_ps)(rows[0], rows[1]);
        const vector lower = half ? INTRINSIC(unpackhi_ps)(rows[2], rows[3])
                                  : INTRINSIC(unpacklo_ps)(rows[2], rows[3]);

        ((vector *)to)[2 * half] = INTRINSIC(shuffle_ps)(upper, lower, 0x44);
        ((vector *)to)[2 * half + 1] = INTRINSIC(shuffle_ps)(upper, lower, 0xee);
    }
#else
    transpose_quads(to, VECTOR_WIDTH, from, stride);
#endif
}

static void pack_transposed(const struct packing *packing)
{
    const struct packing own = *packing;
    float *to = own.panels;

    for (size_t lane = 0; lane < own.lanes; lane += VECTOR_WIDTH, to += own.panel_step) {
        const size_t count = MIN_OF(own.lanes - lane, VECTOR_WIDTH);
        const float *from = own.from + lane * own.stride;
        size_t k = 0;

        for (; count == VECTOR_WIDTH && k + 4 <= own.depth; k += 4) {
            UNROLLED
            for (size_t i = 0; i < VECTOR_WIDTH / 4; i++)
                __builtin_prefetch(from + (VECTOR_WIDTH + k % LINE / 4 + 4 * i) * own.stride + k);
            transpose_terms(to + k * VECTOR_WIDTH, from + k, own.stride);
        }
        for (; k < own.depth; k++) {
            ((vector *)to)[k] = (vector){0};
            for (size_t i = 0; i < count; i++)
                to[k * VECTOR_WIDTH + i] = from[i * own.stride + k];
        }
    }
}

#if VECTOR_WIDTH == 16
/* Each pair takes the place of its first term. */
static void pair(float *panel, size_t depth)
{
    const __m512i order = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    vector *terms = (vector *)panel;

    for (size_t k = 0; k < depth; k += 2)
        terms[k] = _mm512_permutex2var_ps(terms[k], order, terms[k + 1]);
}
#endif

const struct block_kernels ISA_NAMED(block_kernels) = {VECTOR_WIDTH, multiply, pack,
                                                       pack_transposed,
#if VECTOR_WIDTH == 16
                                                       pair
#endif
};
