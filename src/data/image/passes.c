/* The portable passes, in loops that a compiler can vectorise without reordering a sum. */
#include "data/image/passes.h"

#include "base/memory.h"
#include "base/vectorised.h"

enum {
    HALF = 1 << (FILTER_BITS - 1),
    BLOCK = 256
};

static uint8_t to_byte(int32_t sum)
{
    return (uint8_t)MIN_OF(MAX_OF(sum >> FILTER_BITS, 0), UINT8_MAX);
}

static void bytes_down(const struct filter *filter, int output, const uint8_t *source,
                       size_t stride, size_t values, void *row)
{
    const struct reach reach = filter->reaches[output];
    const int16_t *weights = filter->fixed_weights + output * filter->taps;
    uint8_t *result = row;

    for (size_t start = 0; start < values; start += BLOCK) {
        const size_t count = MIN_OF(values - start, BLOCK);
        int32_t sums[BLOCK];

        for (size_t index = 0; index < count; index++)
            sums[index] = HALF;
        for (int tap = 0; tap < reach.count; tap++) {
            const uint8_t *from = source + (size_t)(reach.first + tap) * stride + start;

            for (size_t index = 0; index < count; index++)
                sums[index] += weights[tap] * from[index];
        }
        for (size_t index = 0; index < count; index++)
            result[start + index] = to_byte(sums[index]);
    }
}

static void bytes_across(const struct filter *filter, int channels, struct strip source,
                         struct strip result)
{
    for (int output = 0; output < filter->outputs; output++) {
        const struct reach reach = filter->reaches[output];
        const int16_t *weights = filter->fixed_weights + output * filter->taps;

        for (int channel = 0; channel < channels; channel++) {
            const uint8_t *from = source.first + reach.first * channels + channel;
            uint8_t *to = result.first + output * channels + channel;
            int32_t sums[PASS_ROWS] = {0};

            for (int tap = 0; tap < reach.count; tap++, from += channels) {
                for (size_t row = 0; row < PASS_ROWS; row++)
                    sums[row] += weights[tap] * from[row * source.stride];
            }
            for (size_t row = 0; row < PASS_ROWS; row++)
                to[row * result.stride] = to_byte(sums[row] + HALF);
        }
    }
}

VECTORISED static void floats_down(const struct filter *filter, int output, const uint8_t *source,
                                   size_t stride, size_t values, void *row)
{
    const struct reach reach = filter->reaches[output];
    const float *weights = filter->weights + output * filter->taps;
    float *restrict sums = row;

    for (size_t index = 0; index < values; index++)
        sums[index] = 0;
    for (int tap = 0; tap < reach.count; tap++) {
        const float *from = (const float *)(source + (size_t)(reach.first + tap) * stride);

        for (size_t index = 0; index < values; index++)
            sums[index] += weights[tap] * from[index];
    }
}

static void floats_across(const struct filter *filter, int channels, struct strip source,
                          struct strip result)
{
    const size_t source_stride = source.stride / sizeof(float);
    const size_t result_stride = result.stride / sizeof(float);

    for (int output = 0; output < filter->outputs; output++) {
        const struct reach reach = filter->reaches[output];
        const float *weights = filter->weights + output * filter->taps;

        for (int channel = 0; channel < channels; channel++) {
            const float *from = (const float *)source.first + reach.first * channels + channel;
            float *to = (float *)result.first + output * channels + channel;
            float sums[PASS_ROWS] = {0};

            for (int tap = 0; tap < reach.count; tap++, from += channels) {
                for (size_t row = 0; row < PASS_ROWS; row++)
                    sums[row] += weights[tap] * from[row * source_stride];
            }
            for (size_t row = 0; row < PASS_ROWS; row++)
                to[row * result_stride] = sums[row];
        }
    }
}

const struct passes passes_bytes = {bytes_down, bytes_across};
const struct passes passes_floats = {floats_down, floats_across};
