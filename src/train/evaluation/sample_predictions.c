#include "train/evaluation/sample_predictions.h"

#include "base/clock.h"
#include "base/finite.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "data/image/thumbnail.h"
#include "data/label_names.h"
#include "store/run/samples.h"
#include "train/evaluation/evaluate.h"
#include "train/evaluation/forward.h"
#include "train/evaluation/panels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define KEY "eval.sample_predictions"

/* Seconds of the stint for each second spent here. */
#define PAUSE_FACTOR 500

const struct config_key sample_predictions_keys[] = {
    {.name = KEY,
     .type = CONFIG_INTEGER,
     .traits = CONFIG_FREE,
     .fallback = "16",
     .most = MAX_SHOWN_SAMPLES,
     .aliases = "log_images sample_images num_log_images",
     .help =
         "How many training and validation samples to show with their predictions; 0 for none."},
    {0},
};

/* For one task. */
struct predictor {
    const struct resolved_run *resolved;
    const struct sample_shape *shape;
    struct sample_shape thumbnail;
    struct forward forward;
    struct label_names label_names;
    char *buffer;
    double *values; /* the predicted ones, and then the true */
};

static char *input_at(const struct predictor *predictor, size_t place)
{
    return predictor->buffer + place * sample_input_bytes(predictor->shape);
}

static char *target_at(const struct predictor *predictor, size_t place)
{
    return predictor->buffer + predictor->forward.engine->layout.batch.offsets[FIELD_TARGET] +
           place * sample_target_bytes(predictor->shape);
}

static void compare_with_truth(const struct label_names *label_names, const double *values,
                               const double *truths, struct sample_prediction *prediction)
{
    if (label_names->target == TARGET_CLASS) {
        prediction->probability = values[label_names_class(label_names, values)];
        prediction->wrong =
            label_names_class(label_names, values) != label_names_class(label_names, truths);
    }

    for (int i = 0; label_names->target == TARGET_MULTI_LABEL && i < label_names->outputs; i++) {
        prediction->probability = fmin(prediction->probability, fmax(values[i], 1 - values[i]));
        prediction->wrong |= label_names_has_label(values[i]) != label_names_has_label(truths[i]);
    }
}

static char *label_of(const struct label_names *label_names, const double *values,
                      struct error *error)
{
    char *text = label_names_text(label_names, values, error);

    if (!text || text[0])
        return text;
    free(text);
    return text_format(error, "none");
}

static int describe_labels(const struct predictor *predictor, size_t place,
                           struct sample_prediction *prediction, struct error *error)
{
    const struct label_names *label_names = &predictor->label_names;
    double *truths = predictor->values + label_names->outputs;
    const float *outputs = forward_outputs(&predictor->forward, (int)place);
    const bool decided =
        label_names->target == TARGET_REAL || finite_all(outputs, (size_t)label_names->outputs);

    label_names_read_outputs(label_names, outputs, predictor->values);
    label_names_read_target(label_names, predictor->shape, target_at(predictor, place), truths);
    prediction->probability = NAN;
    prediction->wrong = !decided;
    if (decided)
        compare_with_truth(label_names, predictor->values, truths, prediction);

    if (!(prediction->truth = label_of(label_names, truths, error)))
        return -1;
    prediction->predicted =
        decided ? label_of(label_names, predictor->values, error) : text_format(error, "nan");
    return prediction->predicted ? 0 : -1;
}

static uint8_t *picture_at(const struct sample_sheet *sheet, size_t index)
{
    return sheet->pixels + index * (size_t)(sheet->height * sheet->width * sheet->channels);
}

static int describe_patch(const struct predictor *predictor, size_t place,
                          const struct sample_sheet *sheet, size_t index, struct error *error)
{
    const struct shown_patch patch = {predictor->shape, (float *)input_at(predictor, place),
                                      target_at(predictor, place),
                                      forward_outputs(&predictor->forward, (int)place)};
    struct sample_prediction *prediction = &sheet->predictions[index];

    panels_draw(sheet, &patch, picture_at(sheet, index));
    prediction->probability = NAN;
    prediction->truth = text_format(error, "%s", "");
    prediction->predicted = panels_caption(&patch, predictor->label_names.statistics, error);
    return prediction->truth && prediction->predicted ? 0 : -1;
}

/* Of a volume, its middle slice. */
static int draw_thumbnail(const struct predictor *predictor, size_t place, uint8_t *pixels,
                          struct error *error)
{
    const struct sample_shape *shape = predictor->shape;
    struct sample_shape slice = *shape;

    sample_set_input(&slice, sample_element(shape), sample_height(shape), sample_width(shape),
                     sample_channels(shape));
    return thumbnail_make(&slice,
                          input_at(predictor, place) +
                              (size_t)(sample_depth(shape) / 2) * sample_input_bytes(&slice),
                          &predictor->thumbnail, pixels, error);
}

static int describe_sample(const struct predictor *predictor, int set, size_t place,
                           const struct sample_sheet *sheet, size_t index, struct error *error)
{
    const struct data *data = predictor->resolved->data;
    struct sample_prediction *prediction = &sheet->predictions[index];
    int64_t number;

    if (sheet->has_panels
            ? describe_patch(predictor, place, sheet, index, error) < 0
            : describe_labels(predictor, place, prediction, error) < 0 ||
                  (sheet->pixels &&
                   draw_thumbnail(predictor, place, picture_at(sheet, index), error) < 0))
        return -1;
    if (!(prediction->name = data_sample_name(data, set, prediction->index, error)))
        return -1;

    /* A sample without a name is called by its place. */
    if (text_to_integer(prediction->name, &number) &&
        number == data_sample_place(data, set, prediction->index))
        prediction->name[0] = '\0';
    return 0;
}

/* The sheet's samples from `first` on, as many as this rank's slots take. */
static int predict_batch(struct predictor *predictor, int set, struct sample_sheet *sheet,
                         size_t first, struct error *error)
{
    const size_t count = MIN_OF(sheet->count - first, (size_t)forward_places(&predictor->forward));

    for (size_t i = 0; i < count; i++) {
        if (data_read_sample(predictor->resolved->data, set, sheet->predictions[first + i].index,
                             input_at(predictor, i), target_at(predictor, i), error) < 0)
            return -1;
    }

    int result = forward_run(&predictor->forward, predictor->buffer, (int)count, error);
    for (size_t i = 0; i < count && result == 0; i++)
        result = describe_sample(predictor, set, i, sheet, first + i, error);
    return result;
}

/* Whatever their seeds, runs on the same data show the same samples. */
static int begin_sheet(const struct predictor *predictor, int set, struct sample_sheet *sheet,
                       struct error *error)
{
    const struct resolved_run *resolved = predictor->resolved;
    const int64_t samples = data_samples(resolved->data, set);
    const size_t count = (size_t)MIN_OF(config_integer(resolved->config, KEY), samples);
    const struct random_permutation order =
        random_permutation(random_stream(0, RANDOM_STATISTICS, 0, 0), (uint64_t)samples);

    sheet->name = text_format(error, "%s", evaluate_stream(resolved, set).text);
    sheet->predictions = memory_allocate(count, sizeof *sheet->predictions, error);
    if (!sheet->name || !sheet->predictions)
        return -1;

    for (; sheet->count < count; sheet->count++)
        sheet->predictions[sheet->count].index = (int64_t)random_permute(&order, sheet->count);
    if (sample_is_dense(predictor->shape)) {
        panels_size(sheet, predictor->shape);
    } else if (sample_height(predictor->shape) > 1 && sample_width(predictor->shape) > 1) {
        sheet->height = sample_height(&predictor->thumbnail);
        sheet->width = sample_width(&predictor->thumbnail);
        sheet->channels = sample_channels(&predictor->thumbnail);
    } else {
        return 0;
    }
    sheet->pixels = memory_allocate(
        count, (size_t)(sheet->height * sheet->width) * (size_t)sheet->channels, error);
    return sheet->pixels ? 0 : -1;
}

static int predict_set(struct predictor *predictor, int set, struct samples *samples,
                       struct error *error)
{
    const size_t places = (size_t)forward_places(&predictor->forward);
    struct sample_sheet *sheet = &samples->sheets[samples->count++];
    int result = begin_sheet(predictor, set, sheet, error);

    for (size_t first = 0; first < sheet->count && result == 0; first += places)
        result = predict_batch(predictor, set, sheet, first, error);
    return result;
}

/* The training set, and the first validation set. */
static int predict_task(struct engine *engine, struct samples *samples, struct error *error)
{
    struct data *data = engine->resolved->data;
    const struct sample_shape *shape = data_sample_shape(data);
    struct predictor predictor = {engine->resolved, shape,
                                  .thumbnail = thumbnail_shape(shape, SAMPLES_MAX_SIDE)};
    int result = -1;

    if (forward_open_own(&predictor.forward, engine, error) == 0 &&
        label_names_open(&predictor.label_names, data, error) == 0 &&
        (predictor.buffer = forward_allocate_batch(engine, error)) &&
        (predictor.values = memory_allocate(2 * (size_t)shape->outputs, sizeof(double), error)))
        result = predict_set(&predictor, DATA_TRAIN, samples, error);
    if (result == 0 && data_set_count(data) > 1 && data_set_role(data, 1) == ROLE_VAL)
        result = predict_set(&predictor, 1, samples, error);

    free(predictor.values);
    engine->backend->type->release_host(engine->backend, predictor.buffer);
    label_names_release(&predictor.label_names);
    forward_close(&predictor.forward);
    return result;
}

/* What the other ranks do meanwhile, from that task on. */
static void serve_tasks(struct engine *engine, int task)
{
    while (task < engine->resolved->task_count)
        forward_serve(engine_task(engine, task++));
}

void sample_predictions_renew(struct sample_predictions *sample_predictions, struct engine *engine,
                              const struct folder *folder, int64_t step, bool is_last)
{
    const int tasks = engine->resolved->task_count;
    const double started = clock_seconds();
    struct error error;
    int task = 0;

    if (config_integer(engine->resolved->config, KEY) == 0 ||
        engine->resolved->model->lacks_outputs || sample_has_tokens(&engine->resolved->model->form))
        return;
    if (engine->backend->options.cluster->rank != 0 ||
        (started < sample_predictions->due_at && !is_last)) {
        serve_tasks(engine, 0);
        return;
    }

    struct samples samples = {
        step, memory_allocate(2 * (size_t)tasks, sizeof *samples.sheets, &error), 0};
    int result = samples.sheets ? 0 : -1;

    for (; task < tasks && result == 0; task++) {
        result = predict_task(engine_task(engine, task), &samples, &error);
        forward_serve(engine_task(engine, task));
    }
    serve_tasks(engine, task);
    if (result < 0 || samples_write(&samples, folder_file(folder, FOLDER_SAMPLES).text, &error) < 0)
        log_warning("there are no sample predictions for step %" PRId64 ": %s", step,
                    error.message);

    samples_clear(&samples);
    sample_predictions->due_at = started + PAUSE_FACTOR * (clock_seconds() - started);
}
