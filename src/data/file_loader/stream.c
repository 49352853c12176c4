/* Takes in a table, or a NumPy or IDX file. Each rank reads all of it, and keeps its own part. */
#include "data/file_loader/kind.h"

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "data/file_loader/row_features.h"
#include "data/file_loader/row_truths.h"
#include "data/pack/source_open.h"

#include <math.h>
#include <stdlib.h>

enum {
    SCALE_VALUES = 1 << 24
};

struct reading {
    struct source_options options;
    struct source *source;
    struct row_layout layout;     /* of the model's stored shape, in a sample of the source */
    void *stored;                 /* one sample in that shape */
    struct name_list names;       /* of the batch */
    struct row_features features; /* of a model that has rules */
    struct row_truths truths;
    bool ended;

    double *values; /* of one sample, in the stored shape's order */
    struct scale scale;
    int64_t unchecked; /* how many more values count for the scale, before it is checked */
};

static int want_columns(struct source_options *options, const struct set_schema *schema,
                        struct error *error)
{
    struct name_list *wanted = &options->inputs;

    if (set_schema_target_columns(schema, &options->usual_targets, error) < 0)
        return -1;
    if (schema->rules)
        return names_add_all(wanted, &schema->rules->names, error);

    json_t *names = schema->column_names ? json_loads(schema->column_names, 0, NULL) : NULL;
    int result = 0;

    for (size_t i = 0; i < json_array_size(names) && result == 0; i++)
        result = names_add(wanted, json_string_value(json_array_get(names, i)), error);
    json_decref(names);
    return result;
}

/* Flat rows are taken as the training set's were, or else as pictures of one channel. */
static bool unflatten(const struct set_schema *schema, int64_t values, struct row_layout *layout)
{
    const struct sample_shape *shape = &schema->facts.shape;
    struct error ignored;

    if (values != (int64_t)sample_height(shape) * sample_width(shape) * sample_channels(shape))
        return false;
    if (schema->is_matlab && sample_channels(shape) == 1) {
        layout->strides[0] = 1;
        layout->strides[1] = sample_height(shape);
    }
    if (schema->options.shape_rank == 0)
        return sample_channels(shape) == 1 || sample_channels(shape) == values;
    return row_layout_make(layout, &(struct row_shape){.rank = 1, .extents = {values}},
                           schema->is_matlab, &schema->options, &ignored) == 0;
}

/* An array of two axes for each sample comes as grey pictures. */
static bool read_as_signal(const struct set_schema *schema, const int *extents,
                           struct row_layout *layout)
{
    const struct row_shape row = {2, {extents[0], extents[1]}};
    const struct sample_shape *shape = &schema->facts.shape;
    struct row_layout found;
    struct error ignored;

    if (extents[2] != 1 || sample_height(shape) != 1 || schema->options.channels == CHANNELS_AUTO ||
        row_layout_make(&found, &row, false, &schema->options, &ignored) < 0 ||
        extents[schema->options.channels == CHANNELS_LAST] != sample_channels(shape) ||
        found.extents[1] != sample_width(shape))
        return false;

    *layout = found;
    return true;
}

static int match_shape(const struct file_loader *loader, struct reading *reading,
                       struct error *error)
{
    const struct sample_shape *shape = &data_stored(loader->data)->shape;
    const struct source *source = reading->source;
    const int *extents = source->extents;
    struct set_facts given = {.shape = *shape};

    reading->layout = (struct row_layout){
        {sample_height(shape), sample_width(shape), sample_channels(shape)},
        {(int64_t)sample_width(shape) * sample_channels(shape), sample_channels(shape), 1},
        CHANNELS_AUTO};
    if (source->rank == 3 && !read_as_signal(&loader->data->schema, extents, &reading->layout))
        sample_set_input(&given.shape, sample_element(shape), extents[0], extents[1], extents[2]);
    else if (source->rank != 3 && !unflatten(&loader->data->schema, extents[0], &reading->layout))
        sample_set_input(&given.shape, sample_element(shape), 1, 1, extents[0]);

    /* Nothing tells whether pictures of floats were on the scale of 0 to 255, or of 0 to 1. */
    if (source->encoding == INPUT_BYTES && (sample_height(shape) > 1 || sample_width(shape) > 1))
        given.shape.fields[FIELD_INPUT].element = ELEMENT_U8;

    if (file_loader_check_shape(loader, &given, error) == 0)
        return 0;
    if (source->rank == 1)
        error_append(error, ", and %s", source_surplus_advice(source));
    return -1;
}

static int match_model(const struct file_loader *loader, struct reading *reading,
                       struct error *error)
{
    struct column_types *rules = loader->data->schema.rules;
    const bool is_plain = !rules || column_types_are_plain(rules);

    if (is_plain && match_shape(loader, reading, error) < 0)
        return -1;
    if (!rules || (is_plain && reading->source->type->feature != FEATURE_COLUMNS))
        return 0;
    return row_features_open(&reading->features, reading->source, rules, error);
}

static int open_reading(struct file_loader *loader, struct error *error)
{
    const struct file_loader_request *request = loader->request;
    const struct source_type *type = source_recognise(request->path, error);
    struct reading *reading = type ? memory_allocate(1, sizeof *reading, error) : NULL;

    loader->state = reading;
    if (!reading)
        return -1;

    reading->options = request->options;
    if (source_check_options(type, request->path, &request->options, error) < 0 ||
        want_columns(&reading->options, &loader->data->schema, error) < 0)
        return -1;

    reading->source = source_open(request->path, SOURCE_INPUTS, &reading->options, error);
    if (!reading->source || match_model(loader, reading, error) < 0 ||
        row_truths_open(&reading->truths, reading->source, &data_stored(loader->data)->shape,
                        loader->share.batch_size, error) < 0)
        return -1;

    loader->has_truth = reading->truths.width > 0;
    if (type->feature == FEATURE_COLUMNS &&
        (reading->source->columns.count > 0) != (reading->options.inputs.count > 0))
        log_note("%s no header, so the columns are taken in their order",
                 reading->options.inputs.count > 0 ? "the table has" : "the training set had");

    const struct side_shape extent = side_shape(&data_stored(loader->data)->shape, DATA_INPUTS);
    const size_t count = extent.channels * extent.places;

    if (reading->source->encoding == INPUT_FLOATS && data_is_centred(loader->data, DATA_INPUTS))
        reading->source->encoding = INPUT_DOUBLES;
    reading->unchecked = data_checks_scale(loader->data, DATA_INPUTS) ? SCALE_VALUES : 0;
    if (!(reading->stored = memory_allocate(count, number_bytes(extent.type), error)) ||
        !(reading->values = memory_allocate(count, sizeof *reading->values, error)))
        return -1;
    return scale_begin(&reading->scale, (int)extent.channels, error);
}

static void close_reading(struct file_loader *loader)
{
    struct reading *reading = loader->state;

    row_truths_close(&reading->truths);
    row_features_close(&reading->features);
    source_close(reading->source);
    names_clear(&reading->options.usual_targets);
    names_clear(&reading->options.inputs);
    names_clear(&reading->names);
    scale_release(&reading->scale);
    free(reading->values);
    free(reading->stored);
    free(reading);
}

static void widen_sample(const struct reading *reading, const void *given)
{
    const enum input_encoding encoding = reading->source->encoding;
    const int64_t *extents = reading->layout.extents;
    const int64_t *strides = reading->layout.strides;

    for (int64_t to = 0; to < extents[0] * extents[1] * extents[2]; to++) {
        const int64_t pixel = to / extents[2];
        const int64_t from = pixel / extents[1] * strides[0] + pixel % extents[1] * strides[1] +
                             to % extents[2] * strides[2];

        if (encoding == INPUT_BYTES)
            reading->values[to] = ((const uint8_t *)given)[from];
        else if (encoding == INPUT_FLOATS)
            reading->values[to] = ((const float *)given)[from];
        else
            reading->values[to] = ((const double *)given)[from];
    }
}

/* After each sample, and at the end. All ranks see the same samples, so they agree. */
static int follow_scale(const struct file_loader *loader, struct reading *reading,
                        struct error *error)
{
    const struct set_schema *schema = &loader->data->schema;
    const struct side_shape extent = side_shape(&schema->facts.shape, DATA_INPUTS);

    if (reading->unchecked <= 0)
        return 0;
    if (!reading->ended)
        scale_add(&reading->scale, &schema->scales[DATA_INPUTS], reading->values, extent.places);

    reading->unchecked -= (int64_t)(extent.channels * extent.places);
    if (reading->unchecked > 0 && !reading->ended)
        return 0;
    return data_check_scale(loader->data, DATA_INPUTS, &reading->scale, loader->request->path,
                            error);
}

static int store_sample(const struct reading *reading, const struct data *data, struct error *error)
{
    const struct side_shape extent = side_shape(&data_stored(data)->shape, DATA_INPUTS);
    const struct source *source = reading->source;

    for (size_t to = 0; to < extent.channels * extent.places; to++) {
        const double value = reading->values[to];

        if (extent.type != NUMBER_U8) {
            ((float *)reading->stored)[to] =
                (float)(value - data->statistics.input_origin[to % extent.channels]);
        } else if (value >= 0 && value <= UINT8_MAX && value == floor(value)) {
            ((uint8_t *)reading->stored)[to] = (uint8_t)value;
        } else {
            error_describe(error, STINT_BAD_INPUT,
                           "it has the value %g, but the model was trained on bytes; give whole "
                           "numbers from 0 to 255",
                           value);
            return source_locate(source, source->position, error);
        }
    }
    return 0;
}

static int read_batch(struct file_loader *loader, char *inputs, struct error *error)
{
    const struct sample_shape *shape = &data_stored(loader->data)->shape;
    const size_t bytes = sample_input_bytes(data_sample_shape(loader->data));
    struct reading *reading = loader->state;
    const struct encoder *encoder = reading->features.encoder;
    int place = 0;

    names_clear(&reading->names);
    for (; place < loader->share.batch_size && !reading->ended; place++) {
        const int own = place - loader->share.first;
        struct source_sample sample;
        const int found = source_next(reading->source, &sample, error);

        reading->ended = found == 0;
        if (reading->ended && encoder)
            row_features_report(&reading->features);
        if (found <= 0)
            return found < 0 || follow_scale(loader, reading, error) < 0 ? -1 : place;
        if (names_add(&reading->names, sample.tags[TAG_NAME] ? sample.tags[TAG_NAME] : "", error) <
            0)
            return -1;

        const bool is_own = own >= 0 && own < loader->share.count;
        if (encoder) {
            row_features_take(&reading->features, &sample);
            encoder_pick_quantities(encoder, reading->features.row, reading->values);
        } else if (is_own || reading->unchecked > 0) {
            widen_sample(reading, sample.input);
        }
        if (follow_scale(loader, reading, error) < 0 ||
            row_truths_take(&reading->truths, &sample, place, error) < 0)
            return -1;
        if (encoder && is_own)
            encoder_apply(encoder, reading->features.row, reading->values);
        if (is_own && (store_sample(reading, loader->data, error) < 0 ||
                       file_loader_deliver(loader, loader->workers, reading->stored,
                                           sample_input_bytes(shape), false,
                                           inputs + (size_t)own * bytes, error) < 0))
            return -1;
    }
    return place;
}

static char *name_row(struct file_loader *loader, int64_t sample, struct error *error)
{
    const struct reading *reading = loader->state;

    return text_format(error, "%s", reading->names.items[sample - loader->batch_first]);
}

static struct truth truth_of_row(struct file_loader *loader, const struct label_names *label_names,
                                 int64_t sample)
{
    const struct reading *reading = loader->state;

    return row_truths_get(&reading->truths, label_names, (int)(sample - loader->batch_first));
}

const struct file_loader_kind stream_loader = {
    .open = open_reading,
    .close = close_reading,
    .next = read_batch,
    .name = name_row,
    .truth = truth_of_row,
};
