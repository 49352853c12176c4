/* The instruction set's vectors, for kernels that compilers do not vectorise well by themselves.
 * Private to src/backend/cpu/isa/. */
#ifndef STINT_BACKEND_CPU_ISA_VECTOR_H
#define STINT_BACKEND_CPU_ISA_VECTOR_H

#include "backend/cpu/isa.h"
#include "backend/cpu/kernel.h"

#include <math.h>

#if VECTOR_WIDTH > 4
#include <immintrin.h>
#endif

#define VECTOR_OF(type)                                                                            \
    type __attribute__((vector_size(VECTOR_WIDTH * sizeof(type)), aligned(sizeof(type)), may_alias))

typedef VECTOR_OF(float) vector;
typedef VECTOR_OF(int32_t) integers; /* a comparison gives -1 where it holds, and 0 elsewhere */
typedef VECTOR_OF(uint32_t) words;
typedef VECTOR_OF(uint16_t) half_words;
typedef VECTOR_OF(uint8_t) octets;

/* Subtracting nothing keeps the sign of a zero. */
INLINE vector vector_full_of(float value)
{
    return value - (vector){0};
}

INLINE integers integers_full_of(int32_t value)
{
    return value + (integers){0};
}

/* The same bits wherever it stands, which a compiler's own contraction does not promise. */
INLINE vector multiply_add(vector a, vector b, vector c)
{
#if VECTOR_WIDTH == 16
    return _mm512_fmadd_ps(a, b, c);
#elif VECTOR_WIDTH == 8
    return _mm256_fmadd_ps(a, b, c);
#elif defined(FP_FAST_FMAF)
    return (vector){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                    fmaf(a[3], b[3], c[3])};
#else
    return a * b + c;
#endif
}

/* These take fewer elements than a vector has. Loading fills it up with zeros. */
#if VECTOR_WIDTH == 16
INLINE __mmask16 first_lanes(int count)
{
    return (__mmask16)((1U << count) - 1);
}

INLINE vector load_few(const float *from, int count)
{
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void store_few(float *to, int count, vector values)
{
    _mm512_mask_storeu_ps(to, first_lanes(count), values);
}
#elif VECTOR_WIDTH == 8
INLINE __m256i first_lanes(int count)
{
    return (__m256i)((integers){0, 1, 2, 3, 4, 5, 6, 7} < count);
}

INLINE vector load_few(const float *from, int count)
{
    return _mm256_maskload_ps(from, first_lanes(count));
}

INLINE void store_few(float *to, int count, vector values)
{
    _mm256_maskstore_ps(to, first_lanes(count), values);
}
#else
INLINE vector load_few(const float *from, int count)
{
    vector values = {0};

    memcpy(&values, from, (size_t)count * sizeof *from);
    return values;
}

INLINE void store_few(float *to, int count, vector values)
{
    memcpy(to, &values, (size_t)count * sizeof *to);
}
#endif

INLINE half_words load_half_words(const uint16_t *from, int count)
{
    half_words values = {0};

    if (count >= VECTOR_WIDTH)
        return *(const half_words *)from;
#if VECTOR_WIDTH == 16
    values = (half_words)_mm256_maskz_loadu_epi16(first_lanes(count), from);
#else
    memcpy(&values, from, (size_t)count * sizeof *from);
#endif
    return values;
}

INLINE void store_half_words(uint16_t *to, int count, half_words values)
{
    if (count >= VECTOR_WIDTH)
        *(half_words *)to = values;
    else
#if VECTOR_WIDTH == 16
        _mm256_mask_storeu_epi16(to, first_lanes(count), (__m256i)values);
#else
        memcpy(to, &values, (size_t)count * sizeof *to);
#endif
}

/* As load() and store(), for the first `count` elements, which may be more than all. */
INLINE vector load_vector(const void *tensor, size_t index, int count, bool bf16)
{
    if (bf16) {
        const half_words halves = load_half_words((const uint16_t *)tensor + index, count);

#if VECTOR_WIDTH == 16
        return (vector)((words)_mm512_cvtepu16_epi32((__m256i)halves) << 16);
#elif VECTOR_WIDTH == 8
        return (vector)((words)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
#else
        return (vector)(__builtin_convertvector(halves, words) << 16);
#endif
    }
    return count < VECTOR_WIDTH ? load_few((const float *)tensor + index, count)
                                : *(const vector *)((const float *)tensor + index);
}

INLINE void store_vector(void *tensor, size_t index, int count, vector values, bool bf16)
{
    const words bits = (words)values;
    const words rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;

    if (bf16)
        store_half_words((uint16_t *)tensor + index, count,
                         __builtin_convertvector(rounded, half_words));
    else if (count < VECTOR_WIDTH)
        store_few((float *)tensor + index, count, values);
    else
        *(vector *)((float *)tensor + index) = values;
}

INLINE vector vector_at(const float *values)
{
    return *(const vector *)values;
}

INLINE integers pick_integers(integers holds, integers yes, integers no)
{
    return (holds & yes) | (~holds & no);
}

INLINE vector pick_vector(integers holds, vector yes, vector no)
{
    return (vector)pick_integers(holds, (integers)yes, (integers)no);
}

INLINE vector only_where(integers holds, vector values)
{
    return (vector)(holds & (integers)values);
}

/* As at_least(). */
INLINE vector vector_at_least(vector values, vector floor)
{
    return pick_vector(values < floor, floor, values);
}

#endif
