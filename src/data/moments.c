#include "data/moments.h"

#include "base/memory.h"

#include <math.h>
#include <stdint.h>

#define INLINED static inline __attribute__((always_inline))

INLINED double value_at(const void *values, enum number_type type, size_t index)
{
    if (type == NUMBER_U8)
        return ((const uint8_t *)values)[index];
    return type == NUMBER_F32 ? ((const float *)values)[index] : ((const double *)values)[index];
}

INLINED void add_numbers(struct moments *all, size_t channels, size_t places, enum number_type type,
                         const void *values)
{
    for (size_t channel = 0; channel < channels; channel++) {
        struct moments moments = all[channel];

        for (size_t i = channel; i < places * channels; i += channels)
            moments_add_one(&moments, value_at(values, type, i));
        all[channel] = moments;
    }
}

/* Integers add up exactly, and so in any order that the compiler likes. */
INLINED void add_pixels(struct moments *all, size_t channels, size_t places, const uint8_t *values)
{
    for (size_t channel = 0; channel < channels; channel++) {
        struct moments *moments = &all[channel];
        const int origin = moments->count == 0 ? values[channel] : (int)moments->origin;

        for (size_t first = 0; first < places; first += INT16_MAX) {
            const size_t end = MIN_OF(places, first + INT16_MAX);
            int32_t sum = 0;
            int32_t squares = 0;
            int16_t lowest = 0;
            int16_t highest = 0;

            for (size_t i = first; i < end; i++) {
                const int16_t distance = (int16_t)(values[i * channels + channel] - origin);

                sum += distance;
                squares += distance * distance;
                lowest = MIN_OF(lowest, distance);
                highest = MAX_OF(highest, distance);
            }
            moments->sum += sum;
            moments->squares += squares;
            moments->lowest = MIN_OF(moments->lowest, lowest);
            moments->highest = MAX_OF(moments->highest, highest);
        }
        moments->origin = origin;
        moments->count += (double)places;
    }
}

void moments_add(struct moments *moments, size_t channels, size_t places, enum number_type type,
                 const void *values)
{
    if (type == NUMBER_F64)
        add_numbers(moments, channels, places, NUMBER_F64, values);
    else if (type == NUMBER_F32 && places == 1)
        add_numbers(moments, channels, 1, NUMBER_F32, values);
    else if (type == NUMBER_F32)
        add_numbers(moments, channels, places, NUMBER_F32, values);
    else if (places == 1)
        add_numbers(moments, channels, 1, NUMBER_U8, values);
    else if (channels == 1)
        add_pixels(moments, 1, places, values);
    else
        add_pixels(moments, channels, places, values);
}

void moments_merge(struct moments *whole, const struct moments *part, size_t channels)
{
    for (size_t i = 0; i < channels; i++) {
        if (part[i].count == 0)
            continue;
        if (whole[i].count == 0)
            whole[i].origin = part[i].origin;

        const double shift = part[i].origin - whole[i].origin;
        whole[i].squares += part[i].squares + shift * (2 * part[i].sum + part[i].count * shift);
        whole[i].sum += part[i].sum + part[i].count * shift;
        whole[i].lowest = MIN_OF(whole[i].lowest, part[i].lowest + shift);
        whole[i].highest = MAX_OF(whole[i].highest, part[i].highest + shift);
        whole[i].count += part[i].count;
    }
}

double moments_mean(const struct moments *moments)
{
    return moments->origin + moments->sum / moments->count;
}

double moments_std(const struct moments *moments)
{
    const double shift = moments->sum / moments->count;

    return sqrt(fmax(moments->squares / moments->count - shift * shift, 0));
}

double moments_reach(const struct moments *moments)
{
    const double shift = moments->sum / moments->count;

    return fmax(moments->highest - shift, shift - moments->lowest);
}
