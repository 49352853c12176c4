/* Groups of channels, as many as a kernel can keep something of in registers. Private to
 * src/backend/cpu/isa/. */
#ifndef STINT_BACKEND_CPU_ISA_GROUP_H
#define STINT_BACKEND_CPU_ISA_GROUP_H

#include "backend/cpu/isa/vector.h"

enum {
    GROUP_VECTORS = 4,
    GROUP = GROUP_VECTORS * VECTOR_WIDTH
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared, or are statements */

/* Runs a statement for each whole group of some channels, and then for each vector that is left,
 * with its `first` channel and their number, `width`. */
#define EACH_GROUP(first, width, channels, statement)                                              \
    do {                                                                                           \
        int first = 0;                                                                             \
                                                                                                   \
        for (const int width = GROUP; (first) + (width) <= (channels); (first) += (width))         \
            statement;                                                                             \
        for (; (first) < (channels); (first) += VECTOR_WIDTH) {                                    \
            const int width = MIN_OF((channels) - (first), VECTOR_WIDTH);                          \
                                                                                                   \
            statement;                                                                             \
        }                                                                                          \
    } while (0)

INLINE int vectors_end(int width)
{
    return width == GROUP ? GROUP : VECTOR_WIDTH;
}

/* Loops over the vectors of a group, with `c` the first channel of each within it. */
#define EACH_VECTOR(c, width)                                                                      \
    UNROLLED for (int c = 0; (c) < vectors_end(width); (c) += VECTOR_WIDTH)

/* NOLINTEND(bugprone-macro-parentheses) */

INLINE void clear_sums(vector *group)
{
    EACH_VECTOR (c, GROUP)
        group[c / VECTOR_WIDTH] = (vector){0};
}

/* As store_vector() and load_vector(), of a byte for each channel. */
INLINE void store_choices(uint8_t *choices, int count, integers places)
{
#if VECTOR_WIDTH == 16
    _mm512_mask_cvtepi32_storeu_epi8(choices, first_lanes(MIN_OF(count, VECTOR_WIDTH)),
                                     (__m512i)places);
#else
#if VECTOR_WIDTH == 8
    const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)places),
                                           _mm256_extracti128_si256((__m256i)places, 1));
    const int64_t bytes = _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
#else
    const octets bytes = __builtin_convertvector(places, octets);
#endif

    if (count >= VECTOR_WIDTH)
        memcpy(choices, &bytes, VECTOR_WIDTH);
    else
        memcpy(choices, &bytes, (size_t)count);
#endif
}

INLINE integers load_choices(const uint8_t *choices, int count)
{
#if VECTOR_WIDTH == 16
    return (integers)_mm512_cvtepu8_epi32(
        _mm_maskz_loadu_epi8(first_lanes(MIN_OF(count, VECTOR_WIDTH)), choices));
#else
    octets bytes = {0};

    if (count >= VECTOR_WIDTH)
        bytes = *(const octets *)choices;
    else
        memcpy(&bytes, choices, (size_t)count);
#if VECTOR_WIDTH == 8
    return (integers)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
#else
    return __builtin_convertvector(bytes, integers);
#endif
#endif
}

/* Where a value takes the place of the largest so far. A NaN does, as in PyTorch. */
INLINE integers outdoes(vector value, vector largest)
{
    return (value > largest) | (value != value); /* NOLINT(misc-redundant-expression) */
}

#endif
