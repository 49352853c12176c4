#include "jobs/weights/statistics.h"

#include "base/log.h"
#include "data/subsample.h"
#include "jobs/weights/published.h"
#include "model/trunk.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLES_FOR_RANGE = 64
};

/* The share of their range by which resizing may take pixels beyond it. */
#define OVERSHOOT 0.25

const char *weights_metadata(const struct state_dict *dict, const struct resolved_run *task,
                             const char *key)
{
    char own[TENSOR_NAME_BYTES];

    snprintf(own, sizeof own, TASK_PREFIX "%s.%s", task->task ? task->task : "", key);

    const char *text = state_dict_text(dict, own);
    return text ? text : state_dict_text(dict, key);
}

/* Whether it is a list of so many numbers, or one number for all. */
static bool read_numbers(const json_t *given, double scale, double *values, size_t count)
{
    const size_t size = json_array_size(given);
    bool whole = size == count || size == 1 || json_is_number(given);

    for (size_t i = 0; whole && i < count; i++) {
        const json_t *number = size > 0 ? json_array_get(given, i % size) : given;

        whole = json_is_number(number);
        values[i] = scale * json_number_value(number);
    }
    return whole;
}

/* Returns 1 if they fit that side of the data, and 0 if not. */
static int give(const struct published *found, double scale, const struct resolved_run *task,
                enum data_side side, struct error *error)
{
    const struct sample_shape *form = &task->model->form;
    const size_t count = (size_t)(side == DATA_INPUTS ? sample_channels(form) : form->outputs);
    double *values = memory_allocate(2 * count, sizeof *values, error);
    int result = values ? 0 : -1;

    if (values && read_numbers(found->mean, scale, values, count) &&
        read_numbers(found->std, scale, values + count, count)) {
        const struct data_numbers means = {"the mean", values, count};
        const struct data_numbers stds = {"the std", values + count, count};

        result = data_give_statistics(task->data, side, &means, &stds, error) < 0 ? -1 : 1;
        if (result < 0)
            error_prepend(error, "in %s, ", found->source.text);
    }
    free(values);
    return result;
}

/* Pictures that are stored as floats run to 1 or to 255. Sets `*range` to that, or else to 0. */
static int find_range(double *range, const struct resolved_run *task, struct error *error)
{
    const size_t count = sample_input_bytes(&task->model->form) / sizeof(float);
    const struct subsample subsample =
        subsample_make(data_samples(task->data, DATA_TRAIN), SAMPLES_FOR_RANGE);
    float *input = memory_allocate(count, sizeof *input, error);
    int result = input ? 0 : -1;
    float least = 0;
    float most = 0;

    for (int64_t i = 0; result == 0 && i < subsample.count; i++) {
        result = data_read_sample(task->data, DATA_TRAIN, subsample_sample(&subsample, i), input,
                                  NULL, error);
        for (size_t place = 0; result == 0 && place < count; place++) {
            least = fminf(least, input[place]);
            most = fmaxf(most, input[place]);
        }
    }
    free(input);

    *range = most <= 1 + OVERSHOOT ? 1 : 255;
    if (most > *range * (1 + OVERSHOOT) || least < -OVERSHOOT * most ||
        (*range > 1 && most < OVERSHOOT * *range))
        *range = 0;
    return result;
}

static double largest_in(const json_t *numbers)
{
    double largest = json_number_value(numbers);

    for (size_t i = 0; i < json_array_size(numbers); i++) {
        const double number = json_number_value(json_array_get(numbers, i));

        largest = fmax(largest, data_ignores(number) ? 0 : number);
    }
    return largest;
}

/* Converts between bytes, floats up to 1 and floats up to 255. Returns as give() does. */
static int give_inputs(const struct published *found, const struct resolved_run *task,
                       struct error *error)
{
    const bool has_bytes = sample_input_scale(&task->model->form) > 1;
    const bool is_large = fmax(largest_in(found->mean), largest_in(found->std)) > 1;
    double ours = 1;

    if (found->byte_range == 0 && !has_bytes)
        return give(found, 1, task, DATA_INPUTS, error);
    if (!has_bytes && find_range(&ours, task, error) < 0)
        return -1;

    const double theirs = found->byte_range > 1 ? found->byte_range : is_large ? 255 : 1;
    return ours > 0 ? give(found, ours / theirs, task, DATA_INPUTS, error) : 0;
}

static int find_own(struct published *found, const struct state_dict *dict, const char *path,
                    const struct resolved_run *task, enum data_side side, struct error *error)
{
    const char *scale = weights_metadata(dict, task, "input_scale");
    const bool inputs = side == DATA_INPUTS;

    *found = (struct published){
        .mean = json_loads(weights_metadata(dict, task, inputs ? "mean" : "target_mean"), 0, NULL),
        .std = json_loads(weights_metadata(dict, task, inputs ? "std" : "target_std"), 0, NULL),
        .byte_range = scale && strcmp(scale, "255") == 0};
    return path_format(&found->source, error, "%s", path) < 0 ? -1 : found->mean && found->std;
}

/* Returns 1 if the weights bring statistics for that side of this data, and 0 if not. */
static int bring(const struct state_dict *dict, const char *path, const struct resolved_run *task,
                 enum data_side side, struct error *error)
{
    const bool is_own = state_dict_text(dict, "stint_export") != NULL;
    struct published found = {0};
    int result = 0;

    if (is_own)
        result = find_own(&found, dict, path, task, side, error);
    else if (side == DATA_INPUTS)
        result = published_find(&found, dict, path, error);

    if (result > 0)
        result = side == DATA_INPUTS ? give_inputs(&found, task, error)
                                     : give(&found, 1, task, side, error);
    if (result > 0 && !is_own)
        log_note("standardising inputs by the mean and std in %s", found.source.text);
    json_decref(found.mean);
    json_decref(found.std);
    return result;
}

int weights_bring_statistics(const struct state_dict *dict, const char *path,
                             const struct resolved_run *task, bool new_head, struct error *error)
{
    if (!new_head && data_would_measure(task->data, DATA_TARGETS) &&
        bring(dict, path, task, DATA_TARGETS, error) < 0)
        return -1;
    if (!data_would_measure(task->data, DATA_INPUTS))
        return 0;

    const char *by = weights_metadata(dict, task, "standardize_by");
    if (by && strcmp(by, "sample") == 0) {
        log_warning("the weights are for samples that are standardised one by one, but this run "
                    "takes the training set's statistics; set data.standardize_by=sample to keep "
                    "to their way");
        return 0;
    }

    const int brought = bring(dict, path, task, DATA_INPUTS, error);
    if (brought == 0)
        log_warning("the weights do not say how to standardise %s%s, so the training set's own "
                    "statistics are used; put their config.json or preprocessor_config.json beside "
                    "them, or set data.mean and data.std to those that they were trained with",
                    task->task ? "the inputs of " : "these inputs", task->task ? task->task : "");
    return MIN_OF(brought, 0);
}
