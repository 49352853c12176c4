#include "data/dense/values.h"

#include "base/finite.h"

#include <math.h>
#include <string.h>

void scales_from_moments(struct channel_scale *scales, const struct moments *moments, int channels)
{
    for (int i = 0; i < channels; i++) {
        const bool has_values = moments[i].count > 0;
        const float std = has_values ? (float)moments_std(&moments[i]) : 0;

        scales[i] = (struct channel_scale){has_values ? (float)moments_mean(&moments[i]) : 0,
                                           isnormal(std) ? std : DATA_IGNORING_STD};
    }
}

void scales_from_statistics(struct channel_scale *scales, const struct data_statistics *statistics,
                            int channels)
{
    for (int i = 0; i < channels; i++)
        scales[i] = (struct channel_scale){statistics->input_mean[i], statistics->input_std[i]};
}

int64_t values_find_fault(const float *values, int64_t count, const struct dense_settings *settings,
                          struct error *error)
{
    if (finite_all(values, (size_t)count))
        return -1;

    for (int64_t i = 0; i < count; i++) {
        if (isinf(values[i]))
            error_describe(error, STINT_BAD_INPUT,
                           "has an infinite value, or one too large for a float32; mend the data");
        else if (isnan(values[i]) && !settings->fills_missing)
            error_describe(error, STINT_BAD_INPUT,
                           "has a NaN or missing value; mend the data, or set "
                           "data.missing_inputs=mean to take the mean there");
        else
            continue;
        return i;
    }
    return -1;
}

void values_fill(float *values, int64_t places, int channels, const struct channel_scale *scales)
{
    if (finite_all(values, (size_t)(places * channels)))
        return;

    for (int64_t place = 0; place < places; place++) {
        for (int i = 0; i < channels; i++, values++)
            *values = isnan(*values) ? scales[i].mean : *values;
    }
}

void values_standardize(float *values, int64_t places, int channels,
                        const struct channel_scale *scales)
{
    for (int channel = 0; channel < channels; channel++) {
        for (int64_t i = channel; i < places * channels; i += channels)
            values[i] = (values[i] - scales[channel].mean) / scales[channel].std;
    }
}

uint64_t values_hash(const float *values, const struct region *region, const int64_t *sides,
                     int channels)
{
    uint64_t hash = 0;

    for (int64_t row = 0; row < region->sides[0] * region->sides[1]; row++) {
        const int64_t start = region_row_start(region, row, sides) * channels;

        for (int64_t i = 0; i < region->sides[2] * channels; i++, values++) {
            const float value = isnan(*values) ? NAN : *values + 0.0F;
            uint32_t bits;

            memcpy(&bits, &value, sizeof bits);
            hash += values_mix((uint64_t)(start + i), bits);
        }
    }
    return hash;
}
