/* The softmax along rows of any length, and its gradient. */
#include "backend/cpu/arithmetic.h"

#include <math.h>

enum {
    BATCH = 1024 /* exponentials that are kept at a time */
};

/* What to subtract from a row. A NaN need not win, as it reaches every result through the sum. */
INLINE float shift_of(const struct cpu_call *call, size_t first, size_t length, bool bf16)
{
    const void *x = call->at[ROLE_X];
    float largest = -INFINITY;

    if (length >= CHUNK) {
        float lanes[CHUNK];

#pragma omp simd
        for (int lane = 0; lane < CHUNK; lane++)
            lanes[lane] = largest;
        BY_CHUNK(i, lane, fresh, length,
                 lanes[lane] = at_least(lanes[lane], load(x, first + i, bf16)))
        largest = fold_chunk(lanes, true);
    } else {
        for (size_t i = 0; i < length; i++)
            largest = at_least(largest, load(x, first + i, bf16));
    }
    return call->op->clear && largest == -INFINITY ? 0 : largest;
}

INLINE void load_shifted(float *to, const void *x, size_t first, size_t count, float shift,
                         bool bf16)
{
    BY_CHUNK_OR_ONE(i, count, to[i] = load(x, first + i, bf16) - shift);
}

INLINE void exponentiate(float *values, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = decay(values[i]);
}

/* Only a row that is to be cleared sums to 0. */
INLINE void store_shares(void *y, size_t first, const float *values, size_t count, float sum,
                         bool bf16)
{
    const float scale = sum == 0 ? 0 : 1 / sum;

    BY_CHUNK_OR_ONE(i, count, store(y, first + i, values[i] * scale, bf16));
}

/* Several rows share one run of exponentials, so that short ones fill the vectors. */
INLINE void softmax_of_rows(const struct cpu_call *call, size_t first, size_t count, size_t length,
                            bool bf16)
{
    _Alignas(64) float values[BATCH];

    for (size_t at = 0; at < count; at += length)
        load_shifted(values + at, call->at[ROLE_X], first + at, length,
                     shift_of(call, first + at, length, bf16), bf16);
    exponentiate(values, count);
    for (size_t at = 0; at < count; at += length)
        store_shares(call->at[ROLE_Y], first + at, values + at, length,
                     sum_by_lane(values + at, length), bf16);
}

/* Computes each exponential twice: for the sum, and for the result. */
INLINE void softmax_of_long_row(const struct cpu_call *call, size_t first, size_t length, bool bf16)
{
    const float shift = shift_of(call, first, length, bf16);
    _Alignas(64) float values[LANE_RUN];
    double sum = 0;

    for (int pass = 0; pass < 2; pass++) {
        for (size_t at = 0; at < length; at += LANE_RUN) {
            const size_t count = MIN_OF(LANE_RUN, length - at);

            load_shifted(values, call->at[ROLE_X], first + at, count, shift, bf16);
            exponentiate(values, count);
            if (pass == 0)
                sum += sum_by_lane(values, count);
            else
                store_shares(call->at[ROLE_Y], first + at, values, count, (float)sum, bf16);
        }
    }
}

INLINE void load_products(float *to, const struct cpu_call *call, size_t first, size_t count,
                          bool bf16)
{
    const void *y = call->at[ROLE_Y];
    const void *dy = call->at[ROLE_DY];

#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] = load(y, first + i, bf16) * load(dy, first + i, bf16);
}

/* It does not read DY, which may be DX. */
INLINE void store_gradients(const struct cpu_call *call, size_t first, const float *products,
                            size_t count, float sum, bool bf16)
{
    const void *y = call->at[ROLE_Y];
    void *dx = call->at[ROLE_DX];

    BY_CHUNK_OR_ONE(i, count,
                    store(dx, first + i, products[i] - load(y, first + i, bf16) * sum, bf16));
}

INLINE void gradient_of_rows(const struct cpu_call *call, size_t first, size_t count, size_t length,
                             bool bf16)
{
    _Alignas(64) float products[BATCH];

    load_products(products, call, first, count, bf16);
    for (size_t at = 0; at < count; at += length)
        store_gradients(call, first + at, products + at, length, sum_by_lane(products + at, length),
                        bf16);
}

INLINE void gradient_of_long_row(const struct cpu_call *call, size_t first, size_t length,
                                 bool bf16)
{
    _Alignas(64) float products[LANE_RUN];
    double sum = 0;

    for (int pass = 0; pass < 2; pass++) {
        for (size_t at = 0; at < length; at += LANE_RUN) {
            const size_t count = MIN_OF(LANE_RUN, length - at);

            load_products(products, call, first + at, count, bf16);
            if (pass == 0)
                sum += sum_by_lane(products, count);
            else
                store_gradients(call, first + at, products, count, (float)sum, bf16);
        }
    }
}

INLINE void each_row(const struct cpu_call *call, bool bf16)
{
    const struct shape *shape = &call->op->operands[ROLE_Y].view->shape;
    const size_t length = (size_t)shape->extents[1];
    const size_t count = call->end * length;
    const size_t step = MAX_OF(BATCH / length, 1) * length;
    const bool back = call->op->kind == OP_SOFTMAX_BACK;

    for (size_t first = call->first * length; first < count; first += step) {
        if (back && length > BATCH)
            gradient_of_long_row(call, first, length, bf16);
        else if (back)
            gradient_of_rows(call, first, MIN_OF(step, count - first), length, bf16);
        else if (length > BATCH)
            softmax_of_long_row(call, first, length, bf16);
        else
            softmax_of_rows(call, first, MIN_OF(step, count - first), length, bf16);
    }
}

CPU_KERNEL(cpu_softmax, each_row)
