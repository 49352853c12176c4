/* Groups of channels, as many as a kernel can keep something of in registers. Private to
 * src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_GROUP_H
#define STINT_BACKEND_CPU_GROUP_H

#include "backend/cpu/vector.h"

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

INLINE void store_choices(uint8_t *restrict choices, const int32_t *places, int width)
{
#pragma omp simd
    for (int c = 0; c < width; c++)
        choices[c] = (uint8_t)places[c];
}

INLINE integers load_choices(const uint8_t *choices, int count)
{
    uint8_t few[VECTOR_WIDTH] = {0};

    if (count >= VECTOR_WIDTH)
        return (integers){LANES_OF(choices)};
    memcpy(few, choices, (size_t)count);
    return (integers){LANES_OF(few)};
}

/* Where a value takes the place of the largest so far. A NaN does, as in PyTorch. */
INLINE integers outdoes(vector value, vector largest)
{
    return (value > largest) | (value != value); /* NOLINT(misc-redundant-expression) */
}

#endif
