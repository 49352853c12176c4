#include "store/checkpoint/data_record.h"

#include "data/load/balance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct extra_name statistic_name(const char *task, enum data_side side, const char *name)
{
    struct phrase whole;

    snprintf(whole.text, sizeof whole.text, "%s_%s", side == DATA_INPUTS ? "input" : "target",
             name);
    return extras_name("data", task, whole.text);
}

/* The stored mean is the whole one, for whoever standardises the samples elsewhere. Beside origins
 * that takes doubles. */
static int put_statistics(struct extras *extras, const char *task, struct data *data,
                          enum data_side side, struct error *error)
{
    const struct side_statistics own = data_side_statistics(data, side);
    const struct extra_name mean = statistic_name(task, side, "mean");
    const struct h5_shape floats = h5_vector(H5_KIND_FLOAT, own.count);
    const struct h5_shape doubles = h5_vector(H5_KIND_DOUBLE, own.count);

    if (extras_put(extras, statistic_name(task, side, "deviation").text, floats, own.std, error) <
        0)
        return -1;
    if (!data_is_centred(data, side))
        return extras_put(extras, mean.text, floats, own.mean, error);

    if (extras_put(extras, statistic_name(task, side, "origin").text, doubles, own.origin, error) <
            0 ||
        extras_put(extras, mean.text, doubles, own.origin, error) < 0)
        return -1;

    double *whole = extras_find(extras, mean.text)->values;
    for (size_t i = 0; i < own.count; i++)
        whole[i] += own.mean[i];
    return 0;
}

static int get_statistics(const struct extras *extras, const char *task, struct data *data,
                          enum data_side side, struct error *error)
{
    const struct side_statistics own = data_side_statistics(data, side);
    const struct extra_name mean = statistic_name(task, side, "mean");
    const struct extra_name origin = statistic_name(task, side, "origin");
    const struct h5_shape floats = h5_vector(H5_KIND_FLOAT, own.count);
    const struct h5_shape doubles = h5_vector(H5_KIND_DOUBLE, own.count);

    memset(own.origin, 0, own.count * sizeof *own.origin);
    if (extras_get(extras, statistic_name(task, side, "deviation").text, floats, own.std, error) <
        0)
        return -1;
    if (!extras_find(extras, origin.text))
        return extras_get(extras, mean.text, floats, own.mean, error);

    double *whole = memory_allocate(own.count, sizeof *whole, error);
    const bool found = whole && extras_get(extras, mean.text, doubles, whole, error) == 0 &&
                       extras_get(extras, origin.text, doubles, own.origin, error) == 0;

    for (size_t i = 0; found && i < own.count; i++)
        own.mean[i] = (float)(whole[i] - own.origin[i]);
    free(whole);
    return found ? 0 : -1;
}

static struct h5_shape one_for_each_class(const struct data *data)
{
    return h5_vector(H5_KIND_DOUBLE, (size_t)data_sample_shape(data)->outputs);
}

static int put_class_weights(struct extras *extras, const char *task, const struct data *data,
                             struct error *error)
{
    if (!balance_found_weights(data))
        return 0;
    return extras_put(extras, extras_name("data", task, DATA_RECORD_CLASS_WEIGHTS).text,
                      one_for_each_class(data), balance_found_weights(data), error);
}

static int get_class_weights(const struct extras *extras, const char *task, struct data *data,
                             struct error *error)
{
    if (!balance_lacks_weights(data))
        return 0;

    double *weights = balance_make_room(data, error);
    if (!weights)
        return -1;
    return extras_get(extras, extras_name("data", task, DATA_RECORD_CLASS_WEIGHTS).text,
                      one_for_each_class(data), weights, error);
}

static int put_description(struct extras *extras, const char *task, struct data *data,
                           struct error *error)
{
    const struct sample_shape *form = data_sample_shape(data);
    const int64_t shape[] = {sample_height(form), sample_width(form), sample_channels(form)};
    const char *description = data_description(data);
    const int64_t scale = sample_input_scale(form);

    if (put_statistics(extras, task, data, DATA_INPUTS, error) < 0 ||
        put_statistics(extras, task, data, DATA_TARGETS, error) < 0 ||
        put_class_weights(extras, task, data, error) < 0)
        return -1;
    if (extras_put(extras, extras_name("data", task, DATA_RECORD_DESCRIPTION).text,
                   h5_vector(H5_KIND_BYTE, strlen(description)), description, error) < 0 ||
        extras_put(extras, extras_name("data", task, "input_shape").text,
                   h5_vector(H5_KIND_INT64, COUNT_OF(shape)), shape, error) < 0)
        return -1;
    return extras_put(extras, extras_name("data", task, "input_scale").text,
                      (struct h5_shape){H5_KIND_INT64, .rank = 0}, &scale, error);
}

/* A task's fingerprints are extras, and those of a run without tasks are in the header. */
static const struct {
    const char *name;
    enum data_print print;
} fingerprints[FINGERPRINT_COUNT] = {
    [FINGERPRINT_TRAINING] = {"train_fingerprint", PRINT_OF_TRAINING},
    [FINGERPRINT_EVALUATION] = {"eval_fingerprint", PRINT_OF_OTHERS},
};

int data_record_put(struct checkpoint_header *header, struct extras *extras, const char *task,
                    struct data *data, struct error *error)
{
    for (int kind = 0; kind < FINGERPRINT_COUNT; kind++) {
        const char *text = data_fingerprint(data, fingerprints[kind].print);

        if (text && !task)
            snprintf(header->fingerprints[kind], sizeof header->fingerprints[0], "%s", text);
        else if (text &&
                 extras_put(extras, extras_name("tasks", task, fingerprints[kind].name).text,
                            h5_vector(H5_KIND_BYTE, strlen(text)), text, error) < 0)
            return -1;
    }
    return put_description(extras, task, data, error);
}

int data_record_get(const struct extras *extras, const char *task, struct data *data,
                    struct error *error)
{
    if (get_statistics(extras, task, data, DATA_INPUTS, error) < 0 ||
        get_statistics(extras, task, data, DATA_TARGETS, error) < 0 ||
        get_class_weights(extras, task, data, error) < 0)
        return -1;
    data_centre(data);
    return 0;
}

int data_record_check(const struct checkpoint_header *header, const struct extras *extras,
                      const char *task, struct data *data, struct error *error)
{
    const struct extra *described =
        extras_find(extras, extras_name("data", task, DATA_RECORD_DESCRIPTION).text);

    for (int kind = 0; kind < FINGERPRINT_COUNT; kind++) {
        const struct extra *extra =
            extras_find(extras, extras_name("tasks", task, fingerprints[kind].name).text);
        const char *was = extra ? extra->values : header->fingerprints[kind];

        if (data_check_fingerprint(data, fingerprints[kind].print, was, task, error) < 0)
            return -1;
        if (kind == FINGERPRINT_TRAINING && was[0] && described &&
            data_check_classes(data, described->values, task, error) < 0)
            return -1;
    }
    return 0;
}
