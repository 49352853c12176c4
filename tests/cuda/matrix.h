/* The arithmetic that the stand-ins for cuDNN and cuBLASLt share. */
#ifndef STINT_TESTS_MATRIX_H
#define STINT_TESTS_MATRIX_H

#include "backend/element.h"
#include "cuda/emulator/emulator.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Bits of fraction. */
enum {
    FRACTION_FP32 = 23,
    FRACTION_TF32 = 10,
    FRACTION_BF16 = 7
};

/* Dense, row-major and on the host. */
struct matrix {
    int64_t rows;
    int64_t columns;
    float *values;
};

static inline void *stand_in_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (!memory)
        emulator_refuse("a stand-in is out of memory");
    return memory;
}

/* Of zeros. The caller frees its values. */
static inline struct matrix matrix_create(int64_t rows, int64_t columns)
{
    return (struct matrix){rows, columns, stand_in_allocate(rows * columns, sizeof(float))};
}

/* To the nearest with that many bits of fraction; ties to even. */
static inline float number_round(float value, int fraction)
{
    const int dropped = FRACTION_FP32 - fraction;
    uint32_t bits;

    if (dropped == 0 || isnan(value))
        return value;

    memcpy(&bits, &value, sizeof bits);
    bits += (1u << (dropped - 1)) - 1 + (bits >> dropped & 1);
    bits = bits >> dropped << dropped;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

static inline float number_load(const void *memory, enum element element, int64_t index)
{
    if (element == ELEMENT_F32)
        return ((const float *)memory)[index];

    const uint32_t half = ((const uint16_t *)memory)[index];
    const bool special = (half & 0x7c00) == 0x7c00;
    uint32_t bits = half << 16;
    float value;

    if (element == ELEMENT_F16)
        bits = (half & 0x8000) << 16 | (half & 0x7fff) << 13 | (special ? 0x7f800000 : 0);
    memcpy(&value, &bits, sizeof value);
    return element == ELEMENT_F16 ? value * 0x1p112f : value;
}

static inline uint16_t number_to_f16(float value)
{
    const uint16_t sign = signbit(value) ? 0x8000 : 0;
    const float size = fabsf(value);

    if (isnan(value))
        return 0x7fff;
    if (size >= 65520)
        return sign | 0x7c00;
    if (size < 0x1p-14f)
        return sign | (uint16_t)lrintf(size * 0x1p24f);

    const float scaled = number_round(size, FRACTION_TF32) * 0x1p-112f;
    uint32_t bits;

    memcpy(&bits, &scaled, sizeof bits);
    return sign | (uint16_t)(bits >> 13);
}

static inline void number_store(void *memory, enum element element, int64_t index, float value)
{
    if (element == ELEMENT_F32) {
        ((float *)memory)[index] = value;
    } else if (element == ELEMENT_F16) {
        ((uint16_t *)memory)[index] = number_to_f16(value);
    } else {
        const float rounded = number_round(value, FRACTION_BF16);
        uint32_t bits;

        memcpy(&bits, &rounded, sizeof bits);
        ((uint16_t *)memory)[index] = (uint16_t)(bits >> 16);
    }
}

/* Frees the original. */
static inline struct matrix matrix_transpose(struct matrix matrix)
{
    const struct matrix result = matrix_create(matrix.columns, matrix.rows);

    for (int64_t row = 0; row < matrix.rows; row++)
        for (int64_t column = 0; column < matrix.columns; column++)
            result.values[column * matrix.rows + row] =
                matrix.values[row * matrix.columns + column];
    free(matrix.values);
    return result;
}

/* Whether the environment asks that each library's likeliest plan should not repeat its results,
 * though it says that it does. */
static inline bool stand_in_lies(void)
{
    return getenv("STAND_IN_UNREPEATABLE") != NULL;
}

/* Whether the environment asks that fused plans be "refused", be "atomic", or give "wrong" results.
 */
static inline bool stand_in_fusion_is(const char *fate)
{
    const char *asked = getenv("STAND_IN_FUSION");

    return asked && strcmp(asked, fate) == 0;
}

/* Frees both factors. Each sum starts at its term number `turn` and wraps round, so that two turns
 * round differently, as two real kernels do. */
static inline struct matrix matrix_multiply(struct matrix left, struct matrix right, int64_t turn)
{
    const struct matrix result = matrix_create(left.rows, right.columns);

    for (int64_t row = 0; row < left.rows; row++) {
        float *restrict sums = &result.values[row * right.columns];
        int64_t term = turn % left.columns;

        for (int64_t done = 0; done < left.columns; done++) {
            const float factor = left.values[row * left.columns + term];
            const float *restrict terms = &right.values[term * right.columns];

            for (int64_t column = 0; column < right.columns; column++)
                sums[column] += factor * terms[column];
            term = term + 1 == left.columns ? 0 : term + 1;
        }
    }
    free(left.values);
    free(right.values);
    return result;
}

#endif
