#include "data/dense/sums.h"

#include "data/dense/reader.h"

#include <math.h>
#include <stdlib.h>

enum {
    FRACTION_BITS = 23,
    EXPONENTS = 255, /* of finite floats */
    BIAS = 127
};

/* A float is a whole number times a power of two, and whole numbers add up exactly. */
struct exact_sums {
    __int128 squares[EXPONENTS];
    __int128 sums[EXPONENTS];
    int64_t count;
    float lowest;
    float highest;
};

int sample_sums_begin(struct sample_sums *sums, int64_t places, int channels, struct error *error)
{
    *sums = (struct sample_sums){channels,
                                 memory_allocate((size_t)channels, sizeof *sums->moments, error)};
    if (!sums->moments || places <= DENSE_PIECE_VALUES / channels)
        return sums->moments ? 0 : -1;

    sums->exact = memory_allocate((size_t)channels, sizeof *sums->exact, error);
    for (int i = 0; sums->exact && i < channels; i++) {
        sums->exact[i].lowest = INFINITY;
        sums->exact[i].highest = -INFINITY;
    }
    return sums->exact ? 0 : -1;
}

void sample_sums_release(struct sample_sums *sums)
{
    free(sums->moments);
    free(sums->exact);
}

static void add_exactly(struct exact_sums *sums, float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);

    const uint32_t exponent = bits >> FRACTION_BITS & EXPONENTS;
    const int64_t size = (bits & ((1U << FRACTION_BITS) - 1)) | (exponent > 0) << FRACTION_BITS;

    sums->sums[exponent] += value < 0 ? -size : size;
    sums->squares[exponent] += (__int128)(size * size);
    sums->count++;
    sums->lowest = MIN_OF(sums->lowest, value);
    sums->highest = MAX_OF(sums->highest, value);
}

void sample_sums_add(struct sample_sums *sums, const float *values, int64_t places)
{
    for (int channel = 0; channel < sums->channels; channel++) {
        for (int64_t i = channel; i < places * sums->channels; i += sums->channels) {
            if (!isfinite(values[i]))
                continue;
            if (sums->exact)
                add_exactly(&sums->exact[channel], values[i]);
            else
                moments_add_one(&sums->moments[channel], values[i]);
        }
    }
}

void sample_sums_finish(struct sample_sums *sums)
{
    for (int channel = 0; sums->exact && channel < sums->channels; channel++) {
        const struct exact_sums *exact = &sums->exact[channel];
        long double sum = 0;
        long double squares = 0;

        if (exact->count == 0)
            continue;
        for (int exponent = 0; exponent < EXPONENTS; exponent++) {
            const int power = MAX_OF(exponent, 1) - BIAS - FRACTION_BITS;

            sum += ldexpl((long double)exact->sums[exponent], power);
            squares += ldexpl((long double)exact->squares[exponent], 2 * power);
        }

        const bool varies = exact->lowest < exact->highest;
        const long double mean = varies ? sum / (long double)exact->count : exact->lowest;
        sums->moments[channel] =
            (struct moments){.count = (double)exact->count,
                             .origin = (double)mean,
                             .squares = varies ? (double)fmaxl(squares - sum * mean, 0) : 0,
                             .lowest = (double)(exact->lowest - mean),
                             .highest = (double)(exact->highest - mean)};
    }
}
