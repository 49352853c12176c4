#include "data/label_names.h"

#include "base/finite.h"
#include "base/json.h"
#include "base/text.h"
#include "data/read/classes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int label_names_open(struct label_names *label_names, struct data *data, struct error *error)
{
    const struct sample_shape *shape = data_sample_shape(data);
    const char *stored = data_class_names(data);
    json_t *names = stored ? json_loads(stored, 0, NULL) : NULL;
    int result = 0;

    /* One column of 0s and 1s is the label 1, since "0" would read as its absence. */
    const bool is_binary = shape->target == TARGET_MULTI_LABEL && shape->outputs == 1;

    *label_names =
        (struct label_names){.target = shape->target == TARGET_SOFT ? TARGET_CLASS : shape->target,
                             .outputs = shape->outputs,
                             .statistics = data_statistics(data)};
    for (int i = 0; i < shape->outputs && result == 0; i++) {
        const char *name = json_string_value(json_array_get(names, (size_t)i));
        char number[16];

        snprintf(number, sizeof number, "%d", i + is_binary);
        result = names_add(&label_names->names, name ? name : number, error);
    }
    label_names->has_numbers = classes_are_numbers(names);
    json_decref(names);
    return result;
}

void label_names_release(struct label_names *label_names)
{
    names_clear(&label_names->names);
}

static double in_own_units(const struct label_names *label_names, int output, float value)
{
    return (double)value * label_names->statistics->target_std[output] +
           label_names->statistics->target_mean[output] +
           label_names->statistics->target_origin[output];
}

bool label_names_read_places(const struct label_names *label_names, float *outputs, int64_t places)
{
    const int count = label_names->outputs;
    const bool is_finite = finite_all(outputs, (size_t)(places * count));
    int32_t label = 0;

    for (int64_t i = 0; label_names->target == TARGET_REAL && i < places * count; i++)
        outputs[i] = (float)in_own_units(label_names, (int)(i % count), outputs[i]);

    for (int64_t i = 0, last = -1; label_names->target == TARGET_CLASS && i < places; i++) {
        const int class = MAX_OF(outputs_class(outputs + i * count, count), 0);

        label = class == last ? label : (int32_t)label_names_label(label_names, class);
        last = class;
        memcpy(&outputs[i], &label, sizeof label);
    }
    return is_finite;
}

static void take_softmax(const float *outputs, int count, double *values)
{
    float largest = outputs[0];
    double sum = 0;

    for (int i = 1; i < count; i++)
        largest = MAX_OF(largest, outputs[i]);
    for (int i = 0; i < count; i++) {
        values[i] = exp((double)outputs[i] - largest);
        sum += values[i];
    }
    for (int i = 0; i < count; i++)
        values[i] /= sum;
}

void label_names_read_outputs(const struct label_names *label_names, const float *outputs,
                              double *values)
{
    if (label_names->target == TARGET_CLASS) {
        take_softmax(outputs, label_names->outputs, values);
        return;
    }

    for (int i = 0; i < label_names->outputs; i++)
        values[i] = label_names->target == TARGET_REAL ? in_own_units(label_names, i, outputs[i])
                                                       : 1 / (1 + exp(-(double)outputs[i]));
}

void label_names_read_target(const struct label_names *label_names,
                             const struct sample_shape *shape, const void *target, double *values)
{
    const float *given = target;

    for (int i = 0; i < label_names->outputs; i++) {
        if (shape->target == TARGET_CLASS)
            values[i] = i == *(const int32_t *)target;
        else
            values[i] =
                shape->target == TARGET_REAL ? in_own_units(label_names, i, given[i]) : given[i];
    }
}

int label_names_class(const struct label_names *label_names, const double *values)
{
    int likeliest = 0;

    for (int i = 1; i < label_names->outputs; i++)
        likeliest = values[i] > values[likeliest] ? i : likeliest;
    return likeliest;
}

int64_t label_names_label(const struct label_names *label_names, int class)
{
    int64_t label = class;

    if (!label_names->has_numbers)
        return label;
    if (class >= 0)
        return classes_number(label_names->names.items[class], &label) ? label : class;

    for (int i = 0; i < label_names->outputs; i++) {
        if (label_names_label(label_names, i) == class)
            return INT64_MIN;
    }
    return class;
}

char *label_names_text(const struct label_names *label_names, const double *values,
                       struct error *error)
{
    const char *comma = "";
    char *text = NULL;
    size_t size;

    if (label_names->target == TARGET_CLASS)
        return text_format(error, "%s",
                           label_names->names.items[label_names_class(label_names, values)]);

    FILE *stream = open_memstream(&text, &size);
    for (int i = 0; stream && i < label_names->outputs; i++) {
        /* A standardised target of 0 comes back as a rounding error of the mean. */
        const double noise = 1e-6 * fabsf(label_names->statistics->target_mean[i]);
        const int digits = label_names->statistics->target_origin[i] != 0 ? 14 : 5;

        if (label_names->target == TARGET_REAL)
            fprintf(stream, "%s%.*g", comma, digits, fabs(values[i]) < noise ? 0 : values[i]);
        else if (label_names_has_label(values[i]))
            fprintf(stream, "%s%s", comma, label_names->names.items[i]);
        else
            continue;
        comma = ", ";
    }

    if (stream && fclose(stream) == 0)
        return text;
    free(text);
    error_describe(error, STINT_FAILED, "out of memory");
    return NULL;
}
