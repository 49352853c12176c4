#include "data/scale.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_FOLLOWED = 256,
    LEAST_KNOWN_VALUES = 16, /* that are not 0, for a channel of the training set to have a scale */
    FAR_WIDTHS = 3,          /* of the training set's range, beyond either of its ends */
    SMALL_FACTOR = 30,
    SURE_FAR_VALUES = 8,
    SURE_VALUES = 32,
    CHANNELS_PER_MISFIT = 32, /* among more, one that stands out is to be expected */
    LEAST_UNSURE_MISFITS = 4
};

int scale_begin(struct scale *scale, int channels, struct error *error)
{
    *scale = (struct scale){channels, MIN_OF(channels, MOST_FOLLOWED), NULL};
    scale->followed = memory_allocate((size_t)scale->count, sizeof *scale->followed, error);
    if (!scale->followed)
        *scale = (struct scale){0};

    for (int i = 0; i < scale->count; i++)
        scale->followed[i] = (struct scale_channel){.least = INFINITY, .most = -INFINITY};
    return scale->followed ? 0 : -1;
}

void scale_release(struct scale *scale)
{
    free(scale->followed);
    *scale = (struct scale){0};
}

static size_t channel_at(const struct scale *scale, int index)
{
    return (size_t)index * (size_t)scale->channels / (size_t)scale->count;
}

static int exponent_of(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof bits);
    return (int)(bits >> 52 & 0x7ff) - 1023;
}

/* Zero is the same in any units, so it says nothing. */
void scale_add(struct scale *scale, const struct scale *training, const double *values,
               size_t places)
{
    for (int i = 0; i < scale->count; i++) {
        const struct scale_channel *known = training ? &training->followed[i] : NULL;
        const double reach = known ? FAR_WIDTHS * (known->most - known->least) : 0;
        const double lowest = known ? known->least - reach : -INFINITY;
        const double highest = known ? known->most + reach : INFINITY;
        const double *first = values + channel_at(scale, i);
        struct scale_channel own = scale->followed[i];

        for (size_t place = 0; place < places; place++) {
            const double value = first[place * (size_t)scale->channels];
            const int counts = value != 0;

            if (!isfinite(value))
                continue;
            own.least = MIN_OF(own.least, value);
            own.most = MAX_OF(own.most, value);
            own.values++;
            own.nonzero += counts;
            own.exponents += counts * exponent_of(value);
            own.negative += value < 0;
            own.far += counts & ((value < lowest) | (value > highest));
        }
        scale->followed[i] = own;
    }
}

/* About the geometric mean, which a few large values leave alone. */
void scale_finish(struct scale *scale)
{
    for (struct scale_channel *own = scale->followed; own < scale->followed + scale->count; own++) {
        if (own->nonzero >= LEAST_KNOWN_VALUES && own->least < own->most)
            own->usual = ldexp(1.5, (int)lround((double)own->exponents / (double)own->nonzero));
        else
            *own = (struct scale_channel){0};
    }
}

enum fit {
    FITS,
    SEEMS_OFF, /* which counts only if most channels are */
    IS_OFF
};

static enum fit fit_of(const struct scale_channel *own, const struct scale_channel *known)
{
    const bool is_many = own->nonzero >= SURE_VALUES;

    if (known->usual == 0 || own->nonzero == 0)
        return FITS;
    if (2 * own->far > own->nonzero && 50 * own->far >= own->values)
        return own->far >= SURE_FAR_VALUES ? IS_OFF : SEEMS_OFF;
    if (SMALL_FACTOR * fmax(-own->least, own->most) < known->usual)
        return is_many && own->least < own->most ? IS_OFF : SEEMS_OFF;
    return FITS;
}

/* As in a set that was standardised, beside one that was not. */
static bool turns_negative(const struct scale_channel *own, const struct scale_channel *known)
{
    return known->usual > 0 && known->least >= 0 && own->negative >= SURE_VALUES &&
           4 * own->negative > own->nonzero && -4 * own->least > known->most - known->least;
}

static int refuse(const struct scale *scale, const struct scale *training, int index,
                  const char *what, const char *names, struct error *error)
{
    const struct scale_channel *own = &scale->followed[index];
    const struct scale_channel *known = &training->followed[index];
    json_t *list = names ? json_loads(names, 0, NULL) : NULL;
    const char *name = json_string_value(json_array_get(list, channel_at(scale, index)));
    /* A large offset must not hide the difference. */
    const int digits = fabs(known->most) > 1000 * (known->most - known->least) ? 13 : 4;

    error_describe(error, STINT_BAD_INPUT, "is on another scale than the training set: its %s ",
                   what);
    if (name)
        error_append(error, "'%.100s' ", name);
    else if (scale->channels > 1)
        error_append(error, "%zu ", channel_at(scale, index));
    error_append(error,
                 "goes from %.*g to %.*g, against %.*g to %.*g in training; store both in the "
                 "same units, or if they are, set data.check_scale=false",
                 digits, own->least, digits, own->most, digits, known->least, digits, known->most);
    json_decref(list);
    return -1;
}

int scale_check(const struct scale *scale, const struct scale *training, const char *what,
                const char *names, struct error *error)
{
    int counts[IS_OFF + 1] = {0};
    int known = 0;
    int negative = 0;
    int worst = 0;
    int worst_weight = 0;

    for (int i = 0; i < scale->count; i++) {
        const enum fit fit = fit_of(&scale->followed[i], &training->followed[i]);
        const bool turns = turns_negative(&scale->followed[i], &training->followed[i]);
        const int weight = 2 * (int)fit + turns;

        counts[fit]++;
        known += training->followed[i].usual > 0;
        negative += turns;
        if (weight > worst_weight) {
            worst_weight = weight;
            worst = i;
        }
    }

    const int off = counts[SEEMS_OFF] + counts[IS_OFF];
    if ((counts[IS_OFF] > 0 && CHANNELS_PER_MISFIT * counts[IS_OFF] >= known) ||
        (off >= LEAST_UNSURE_MISFITS && 2 * off > known) || 2 * negative > known)
        return refuse(scale, training, worst, what, names, error);
    return 0;
}

json_t *scale_write(const struct scale *scale)
{
    json_t *list = scale->count > 0 ? json_array() : NULL;

    for (const struct scale_channel *own = scale->followed; own < scale->followed + scale->count;
         own++)
        json_array_append_new(list, json_pack("[fff]", own->least, own->most, own->usual));
    return list;
}

int scale_read(struct scale *scale, int channels, const json_t *list, struct error *error)
{
    if (!list)
        return 0;
    if (scale_begin(scale, channels, error) < 0)
        return -1;

    for (int i = 0; i < scale->count; i++) {
        struct scale_channel *own = &scale->followed[i];

        if (json_unpack(json_array_get(list, (size_t)i), "[FFF]", &own->least, &own->most,
                        &own->usual) != 0)
            return error_input(error, "the description of the training set is damaged");
    }
    return 0;
}
