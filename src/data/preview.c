/* What a subsample of each set tells as it is opened: which channels of the training set must be
 * centred before they become floats, and whether the other sets are on its scale. */
#include "data/state.h"

#include "data/data.h"
#include "data/keys.h"
#include "data/moments.h"
#include "data/subsample.h"

#include <math.h>
#include <stdlib.h>

/* These are part of every run's result. */
enum {
    SUBSAMPLE_VALUES = 1 << 19,
    MIN_IMAGES = 32,
    MIN_ROWS = 128,
    MAX_SAMPLES = 4096,
    SOURCE_SAMPLES = 64 /* which may each take long to make */
};

struct preview {
    struct side_shape extent;
    struct scale *scale;
    const struct scale *training; /* NULL if it is that set's own */

    /* For each channel, if origins are looked for. */
    struct moments *moments;
    bool *loses_digits;
};

static int take_sample(void *context, const void *sample, size_t bytes, struct error *error)
{
    const struct preview *preview = context;
    const size_t channels = preview->extent.channels;
    const double *values = sample;

    (void)bytes;
    (void)error;
    scale_add(preview->scale, preview->training, values, preview->extent.places);
    if (!preview->moments)
        return 0;

    /* A table's missing values are NaN. */
    for (size_t i = 0; i < channels * preview->extent.places; i++) {
        if (isnan(values[i]))
            continue;
        moments_add_one(&preview->moments[i % channels], values[i]);
        if ((float)values[i] != values[i])
            preview->loses_digits[i % channels] = true;
    }
    return 0;
}

static int subsample_set(const struct data *data, int set, enum data_side side,
                         struct preview *preview, struct error *error)
{
    struct set *files = data->sets[set].files;
    const int64_t affordable =
        SUBSAMPLE_VALUES / (int64_t)(preview->extent.channels * preview->extent.places);
    const int64_t wanted = MAX_OF(affordable, preview->extent.places > 1 ? MIN_IMAGES : MIN_ROWS);
    const struct subsample subsample =
        subsample_make(data_samples(data, set),
                       MIN_OF(wanted, set_given(files)->source ? SOURCE_SAMPLES : MAX_SAMPLES));
    int64_t places[MAX_SAMPLES];

    for (int64_t i = 0; i < subsample.count; i++)
        places[i] = data_sample_place(data, set, subsample_sample(&subsample, i));
    if (scale_begin(preview->scale, (int)preview->extent.channels, error) < 0)
        return -1;
    return set_read_exact(files, side, places, subsample.count, take_sample, preview, error);
}

/* A column that follows the samples' order has its extremes at the ends, which a subsample misses.
 */
static int add_ends(const struct data *data, enum data_side side, struct preview preview,
                    struct error *error)
{
    const int64_t samples = data_samples(data, DATA_TRAIN);
    int64_t places[] = {0, 1, samples - 2, samples - 1};

    if (samples <= MIN_IMAGES || set_given(training_files(data))->source)
        return 0;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        places[i] = data_sample_place(data, DATA_TRAIN, places[i]);
    preview.moments = NULL;
    return set_read_exact(training_files(data), side, places, COUNT_OF(places), take_sample,
                          &preview, error);
}

static bool has_numbers(const struct data *data, const struct set *files, enum data_side side)
{
    if (side == DATA_INPUTS)
        return !data_standardizes_samples(data) && !set_facts(files)->encoded &&
               !sample_has_tokens(&set_facts(files)->shape);
    return set_facts(files)->shape.target == TARGET_REAL && !set_given(files)->no_targets;
}

/* Of a large constant, the subsample may have missed the few samples that differ. */
static double origin_for(const struct moments *moments, bool loses_digits)
{
    const double mean = moments_mean(moments);
    const double std = moments_std(moments);
    const bool at_risk = std > 0 ? loses_digits : fabs(mean) >= 0x1p24;

    return at_risk && isfinite(mean) && needs_origin(mean, std) ? mean : 0;
}

static int preview_training(struct data *data, enum data_side side, struct error *error)
{
    struct preview preview = {side_shape(&data->schema.facts.shape, side),
                              .scale = &data->schema.scales[side]};
    const size_t channels = preview.extent.channels;
    const bool centres =
        data_would_measure(data, side) && !set_fits_floats(training_files(data), side);
    int result = 0;

    if (centres &&
        (!(preview.moments = memory_allocate(channels, sizeof *preview.moments, error)) ||
         !(preview.loses_digits = memory_allocate(channels, sizeof(bool), error))))
        result = -1;
    if (result == 0)
        result = subsample_set(data, DATA_TRAIN, side, &preview, error);
    if (result == 0)
        result = add_ends(data, side, preview, error);

    scale_finish(preview.scale);
    for (size_t i = 0; centres && result == 0 && i < channels; i++)
        data_side_statistics(data, side).origin[i] =
            origin_for(&preview.moments[i], preview.loses_digits[i]);
    free(preview.loses_digits);
    free(preview.moments);
    return result;
}

bool data_checks_scale(const struct data *data, enum data_side side)
{
    return data->schema.scales[side].count > 0 && keys_allow(data->config, "data.check_scale");
}

int data_check_scale(const struct data *data, enum data_side side, const struct scale *scale,
                     const char *origin, struct error *error)
{
    const struct set_schema *schema = &data->schema;
    const struct side_shape extent = side_shape(&schema->facts.shape, side);
    const char *input = extent.places == 1 ? "column" : scale->channels > 1 ? "channel" : "input";

    if (scale_check(scale, &schema->scales[side], extent.type == NUMBER_U8,
                    side == DATA_INPUTS ? input : "target",
                    side == DATA_INPUTS ? schema->column_names : schema->class_names, error) == 0)
        return 0;
    error_prepend(error, "%s ", origin);
    return -1;
}

static int preview_other(const struct data *data, int set, enum data_side side, struct error *error)
{
    struct scale scale = {0};
    struct preview preview = {side_shape(&data->schema.facts.shape, side), &scale,
                              .training = &data->schema.scales[side]};
    int result = subsample_set(data, set, side, &preview, error);

    if (result == 0)
        result = data_check_scale(data, side, &scale, data_set_origin(data, set), error);
    scale_release(&scale);
    return result;
}

int data_preview(struct data *data, struct error *error)
{
    for (int i = 0; i < data->set_count * DATA_SIDES; i++) {
        const int set = i / DATA_SIDES;
        const enum data_side side = (enum data_side)(i % DATA_SIDES);
        const struct data_set *own = &data->sets[set];

        if (own->samples == 0 || !has_numbers(data, own->files, side))
            continue;
        if (set == DATA_TRAIN && preview_training(data, side, error) < 0)
            return -1;
        if (own->portion == PORTION_OWN && data_checks_scale(data, side) &&
            preview_other(data, set, side, error) < 0)
            return -1;
        data_rest(data, set);
    }
    return 0;
}
