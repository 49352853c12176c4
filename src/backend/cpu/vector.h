/* Short vectors, for kernels that compilers do not vectorise well by themselves. Private to
 * src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_VECTOR_H
#define STINT_BACKEND_CPU_VECTOR_H

#include "backend/cpu/kernel.h"

/* They pass only to inlined functions, so no instruction set's calling convention matters. */
#pragma GCC diagnostic ignored "-Wpsabi"

#ifdef __x86_64__
#define VECTOR_WIDTH 8
#define LANES_OF(a) (a)[0], (a)[1], (a)[2], (a)[3], (a)[4], (a)[5], (a)[6], (a)[7]
#else
#define VECTOR_WIDTH 4
#define LANES_OF(a) (a)[0], (a)[1], (a)[2], (a)[3]
#endif

#define VECTOR_OF(type)                                                                            \
    type __attribute__((vector_size(VECTOR_WIDTH * sizeof(type)), aligned(sizeof(type)), may_alias))

typedef VECTOR_OF(float) vector;
typedef VECTOR_OF(int32_t) integers; /* a comparison gives -1 where it holds, and 0 elsewhere */
typedef VECTOR_OF(uint32_t) words;
typedef VECTOR_OF(uint16_t) half_words;

/* For fewer elements than a vector has. Loading fills it up with zeros. */
void vector_load_few(float *to, const void *tensor, size_t index, int count, bool bf16);
void vector_store_few(const float *from, void *tensor, size_t index, int count, bool bf16);

/* As load() and store(), for the first `count` elements, which may be more than all. */
INLINE vector load_vector(const void *tensor, size_t index, int count, bool bf16)
{
    if (count < VECTOR_WIDTH) {
        vector few;

        vector_load_few((float *)&few, tensor, index, count, bf16);
        return few;
    }
    if (bf16)
        return (vector)((words){LANES_OF((const uint16_t *)tensor + index)} << 16);
    return *(const vector *)((const float *)tensor + index);
}

INLINE void store_vector(void *tensor, size_t index, int count, vector values, bool bf16)
{
    const words bits = (words)values;
    const words rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;

    if (count < VECTOR_WIDTH) {
        const vector few = values;

        vector_store_few((const float *)&few, tensor, index, count, bf16);
    } else if (bf16) {
        *(half_words *)((uint16_t *)tensor + index) = (half_words){LANES_OF(rounded)};
    } else {
        *(vector *)((float *)tensor + index) = values;
    }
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

/* Through memory, since GCC fills a vector lane by lane where the default target lacks its width.
 */
INLINE integers integers_full_of(int32_t value)
{
    int32_t lanes[VECTOR_WIDTH];

#pragma omp simd
    for (int i = 0; i < VECTOR_WIDTH; i++)
        lanes[i] = value;
    return *(const integers *)lanes;
}

INLINE vector vector_full_of(float value)
{
    int32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return (vector)integers_full_of(bits);
}

#endif
