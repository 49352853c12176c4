#include "data/scale.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FOLLOWED = 1024,
    MIN_KNOWN_VALUES = 16, /* that are not 0, for a channel of the training set to have a scale */
    FAR_FACTOR = 5,        /* beyond the training set's extremes: kelvins for 55 degrees Celsius */
    SMALL_FACTOR = 30,     /* below its usual size */
    SEVERAL = 4,
    MANY = 32
};

int scale_begin(struct scale *scale, int channels, struct error *error)
{
    *scale = (struct scale){.channels = channels, .count = MIN_OF(channels, MAX_FOLLOWED)};
    scale->followed = memory_allocate((size_t)scale->count, sizeof *scale->followed, error);
    if (!scale->followed)
        *scale = (struct scale){0};

    for (int i = 0; i < scale->count; i++)
        scale->followed[i] =
            (struct scale_channel){.least = INFINITY, .most = -INFINITY, .faintest = INFINITY};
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

static double top_of(const struct scale_channel *channel)
{
    return fmax(-channel->least, channel->most);
}

/* Zero is the same in any units, so it says nothing. */
void scale_add(struct scale *scale, const struct scale *training, const double *values,
               size_t places)
{
    for (int i = 0; i < scale->count; i++) {
        const struct scale_channel *known = training ? &training->followed[i] : NULL;
        const double limit = known ? FAR_FACTOR * top_of(known) : INFINITY;
        const double *first = values + channel_at(scale, i);
        struct scale_channel own = scale->followed[i];
        double peak = 0;

        for (size_t place = 0; place < places; place++) {
            const double value = first[place * (size_t)scale->channels];

            if (!isfinite(value))
                continue;
            peak = MAX_OF(peak, fabs(value));
            own.least = MIN_OF(own.least, value);
            own.most = MAX_OF(own.most, value);
            own.values++;
            own.nonzero += value != 0;
            own.negative += value < 0;
            own.large += fabs(value) > limit;
            own.squares += value * value;
        }
        if (peak > 0) {
            own.faintest = MIN_OF(own.faintest, peak);
            own.peaks++;
            own.exponents += exponent_of(peak);
            own.faint += known && FAR_FACTOR * peak < known->faintest;
        }
        scale->followed[i] = own;
    }
}

/* About the geometric mean, which a few large values leave alone. */
void scale_finish(struct scale *scale)
{
    for (struct scale_channel *own = scale->followed; own < scale->followed + scale->count; own++) {
        if (own->nonzero >= MIN_KNOWN_VALUES && own->least < own->most)
            own->usual = ldexp(1.5, (int)lround((double)own->exponents / (double)own->peaks));
        else
            *own = (struct scale_channel){0};
    }
}

static bool is_larger(const struct scale_channel *own)
{
    return 2 * own->large > own->nonzero;
}

/* A part of the training set may be far below its usual size too, as the night's readings are. So
 * some samples must also be fainter than any there. */
static bool is_smaller(const struct scale_channel *own, const struct scale_channel *known)
{
    if (own->peaks >= SEVERAL && FAR_FACTOR * top_of(own) < fmax(known->least, -known->most))
        return true;
    return SMALL_FACTOR * top_of(own) < known->usual && own->faint >= SEVERAL &&
           200 * own->faint >= own->peaks;
}

/* Of about unit size and on both sides of 0, where the training set is on one. */
static bool is_standardised(const struct scale_channel *own, const struct scale_channel *known)
{
    return known->least >= 0 && own->least < -0.25 && own->negative >= MANY &&
           4 * own->negative > own->nonzero && own->squares < 4 * (double)own->values;
}

enum fit {
    UNKNOWN,
    FITS,
    SEEMS_OFF, /* from a few values, which counts only if most channels are */
    SEEMS_STANDARDISED,
    IS_OFF
};

static enum fit fit_of(const struct scale_channel *own, const struct scale_channel *known,
                       bool of_bytes)
{
    const bool is_sparse =
        own->nonzero < MIN_OF(own->values, MANY) || 50 * own->nonzero < own->values;

    if (known->usual == 0 || own->nonzero == 0)
        return UNKNOWN;
    if (is_larger(own))
        return own->large >= SEVERAL && !is_sparse ? IS_OFF : SEEMS_OFF;
    if (!of_bytes && is_smaller(own, known))
        return is_sparse ? SEEMS_OFF : IS_OFF;
    return is_standardised(own, known) ? SEEMS_STANDARDISED : FITS;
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

int scale_check(const struct scale *scale, const struct scale *training, bool of_bytes,
                const char *what, const char *names, struct error *error)
{
    int counts[IS_OFF + 1] = {0};
    enum fit worst_fit = UNKNOWN;
    int worst = 0;

    for (int i = 0; i < scale->count; i++) {
        const enum fit fit = fit_of(&scale->followed[i], &training->followed[i], of_bytes);

        counts[fit]++;
        if (fit > worst_fit) {
            worst_fit = fit;
            worst = i;
        }
    }

    const int known = scale->count - counts[UNKNOWN];
    if (counts[IS_OFF] > 0 || 2 * counts[SEEMS_STANDARDISED] > known ||
        (counts[SEEMS_OFF] >= SEVERAL && 2 * counts[SEEMS_OFF] > known))
        return refuse(scale, training, worst, what, names, error);
    return 0;
}

json_t *scale_write(const struct scale *scale)
{
    if (scale->count == 0)
        return NULL;

    json_t *list = json_array();
    for (const struct scale_channel *own = scale->followed; own < scale->followed + scale->count;
         own++)
        json_array_append_new(
            list, json_pack("[ffff]", own->least, own->most, own->usual, own->faintest));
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

        if (json_unpack(json_array_get(list, (size_t)i), "[FFFF]", &own->least, &own->most,
                        &own->usual, &own->faintest) != 0)
            return error_input(error, "the description of the training set is damaged");
    }
    return 0;
}
