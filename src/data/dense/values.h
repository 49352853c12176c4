/* What becomes of the numbers of an input with axes between the file and the model. */
#ifndef STINT_DATA_DENSE_VALUES_H
#define STINT_DATA_DENSE_VALUES_H

#include "data/dense/settings.h"
#include "data/moments.h"
#include "data/standardization.h"

/* Of one channel: of a sample that is standardised by itself, or else of the training set. */
struct channel_scale {
    float mean;
    float std;
};

void scales_from_moments(struct channel_scale *scales, const struct moments *moments, int channels);
void scales_from_statistics(struct channel_scale *scales, const struct data_statistics *statistics,
                            int channels);

/* The place of the first value that may not be in an input, or -1. The message then goes on from
 * the input's name. */
int64_t values_find_fault(const float *values, int64_t count, const struct dense_settings *settings,
                          struct error *error);

/* Puts the mean in place of each NaN. */
void values_fill(float *values, int64_t places, int channels, const struct channel_scale *scales);

void values_standardize(float *values, int64_t places, int channels,
                        const struct channel_scale *scales);

/* A number that stands for a value at one place, for hashes that are sums. */
static inline uint64_t values_mix(uint64_t place, uint64_t value)
{
    uint64_t bits = (place + 1) * 0x9e3779b97f4a7c15U + value * 0xd1b54a32d192ed03U;

    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32;
}

/* The sum of that over a region of a sample with those sides. All NaNs are alike. */
uint64_t values_hash(const float *values, const struct region *region, const int64_t *sides,
                     int channels);

#endif
