#include "data/read/targets.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/read/conventions.h"

#include <math.h>
#include <stdlib.h>

enum {
    RUN_VALUES = 1 << 16,
    MAX_RUN_VALUES = 1 << 21
};

#define MISSING "nan or a missing value, but each sample needs its target"

int targets_blame(const struct catalog *catalog, struct error *error)
{
    error_prepend(error, "%s: %s ", catalog->options.path, catalog_dataset(catalog, PART_TARGET));
    return -1;
}

bool targets_next(const struct catalog *catalog, struct rows *rows)
{
    rows->first += rows->count;
    if (!rows->shard || rows->first == rows->shard->samples) {
        rows->shard = rows->shard ? rows->shard + 1 : catalog->shards;
        rows->first = 0;
    }
    if (rows->shard == catalog->shards + catalog->shard_count)
        return false;

    const int64_t values = catalog->summary.target_values;
    const int64_t grain = array_grain(&rows->shard->arrays[PART_TARGET]);
    const int64_t usual = ROUND_UP(DIVIDE_UP(RUN_VALUES, values), grain);
    const int64_t run = MIN_OF(usual, DIVIDE_UP(MAX_RUN_VALUES, values));

    rows->count = MIN_OF(run, rows->shard->samples - rows->first);
    return true;
}

double *targets_read_numbers(const struct catalog *catalog, const struct rows *rows,
                             struct error *error)
{
    const struct row_layout layout = row_layout_flat(catalog->summary.target_values);
    double *values =
        memory_allocate((size_t)(rows->count * layout.extents[2]), sizeof *values, error);
    struct open_file *file = values ? catalog_take(catalog, rows->shard, error) : NULL;
    int result = -1;

    if (file) {
        const struct array_source source = catalog_source(catalog, rows->shard, PART_TARGET, file);

        result =
            row_layout_read(&layout, &source, rows->first, rows->count, NUMBER_F64, values, error);
        result = catalog_give_back(catalog, file, result, error);
    }
    if (result < 0)
        free(values);
    return result < 0 ? NULL : values;
}

json_t *targets_read_text(const struct catalog *catalog, const struct rows *rows,
                          struct error *error)
{
    const struct array *array = &rows->shard->arrays[PART_TARGET];
    const char *name = catalog_dataset(catalog, PART_TARGET);
    struct open_file *file = catalog_take(catalog, rows->shard, error);
    json_t *texts = NULL;

    if (!file)
        return NULL;

    h5_lock();
    const hid_t dataset = file_dataset(file, PART_TARGET, name, error);
    if (dataset >= 0 && !(texts = array_read_text(array, dataset, rows->first, rows->count, error)))
        error_prepend(error, "%s: %s ", file->path, name);
    h5_unlock();

    if (catalog_give_back(catalog, file, 0, error) == 0)
        return texts;
    json_decref(texts);
    return NULL;
}

static int refuse_name(const json_t *name, struct error *error)
{
    return error_input(error, "is '%.100s', but the training set has no such class",
                       json_string_value(name));
}

static int look_up_label(const struct catalog *catalog, double value, int32_t *target,
                         struct error *error)
{
    const struct label_class *first = catalog->labels;
    const struct label_class *found = classes_find_label(first, catalog->label_count, value);

    *target = found ? (int32_t)found->class : -1;
    if (*target >= 0)
        return 0;
    if (found && catalog->label_names)
        return refuse_name(json_array_get(catalog->label_names, (size_t)(found - first)), error);
    return error_input(
        error, "is %s, but %s no such class; its labels go from %s to %s", text_real(value).text,
        catalog->label_names ? "the file names" : "the training set has",
        text_real(first->label).text, text_real(first[catalog->label_count - 1].label).text);
}

static int take_label(const struct catalog *catalog, double value, int32_t *target,
                      struct error *error)
{
    const struct catalog_summary *summary = &catalog->summary;
    const int first = summary->first_label;
    const int last = first + summary->facts.shape.outputs - 1;

    if (isnan(value))
        return error_input(error, "is " MISSING);
    if (catalog->label_count > 0)
        return look_up_label(catalog, value, target, error);
    if (!(value >= first && value <= last && value == (int32_t)value))
        return error_input(error, "is %s, but the training set has classes %d to %d",
                           text_real(value).text, first, last);
    *target = (int32_t)value - first;
    return 0;
}

static int take_one_hot(const double *values, int count, int32_t *target, struct error *error)
{
    int ones = 0;
    int zeros = 0;

    for (int i = 0; i < count; i++) {
        zeros += values[i] == 0;
        ones += values[i] == 1;
        if (values[i] == 1)
            *target = i;
    }
    if (ones != 1 || zeros != count - 1)
        return error_input(error, "is not a single 1 among zeros, which a class must be");
    return 0;
}

int targets_check_floats(const struct sample_shape *shape, const float *target, struct error *error)
{
    double sum = 0;

    for (int i = 0; i < shape->outputs; i++) {
        sum += target[i];

        if (!isfinite(target[i]))
            return error_input(error, "has %s, but a target must be a finite number",
                               text_real(target[i]).text);
        if (shape->target != TARGET_REAL && (target[i] < 0 || target[i] > 1))
            return error_input(error, "has %.7g, but %s must be from 0 to 1", target[i],
                               shape->target == TARGET_SOFT ? "probabilities of classes"
                                                            : "labels for binary cross-entropy");
    }
    if (shape->target == TARGET_SOFT && fabs(sum - 1) > TARGETS_SUM_TOLERANCE)
        return error_input(error, "adds up to %g, but probabilities of classes must add up to 1",
                           sum);
    return 0;
}

static int take_floats(const struct catalog *catalog, const double *values, float *target,
                       struct error *error)
{
    const struct sample_shape *shape = &catalog->summary.facts.shape;
    const double *origins = catalog->origins[PART_TARGET];

    for (int i = 0; i < shape->outputs; i++) {
        target[i] = (float)(origins ? values[i] - origins[i] : values[i]);
        if (isnan(values[i]) || (target[i] == CONVENTIONS_FLOAT_FILL &&
                                 catalog->options.conventions == CONVENTIONS_ALL))
            return error_input(error, "has " MISSING);
        if (isfinite(values[i]) && !isfinite(target[i]))
            return error_input(error, "has %s, but a target must be a finite number in float32",
                               text_real(values[i]).text);
    }
    return targets_check_floats(shape, target, error);
}

/* Beside soft targets, a validation set often has plain classes. */
static int take_numbers(const struct catalog *catalog, const double *values, void *target,
                        struct error *error)
{
    const struct catalog_summary *summary = &catalog->summary;
    const struct sample_shape *shape = &summary->facts.shape;
    int32_t label;

    if (shape->target == TARGET_CLASS)
        return summary->target_values == 1 ? take_label(catalog, values[0], target, error)
                                           : take_one_hot(values, shape->outputs, target, error);
    if (summary->target_values == shape->outputs)
        return take_floats(catalog, values, target, error);

    if (take_label(catalog, values[0], &label, error) < 0)
        return -1;
    ((float *)target)[label] = 1;
    return 0;
}

static int take_text(const struct catalog *catalog, const json_t *text, int32_t *target,
                     struct error *error)
{
    const bool exact = catalog->options.classes == CLASSES_BY_INDEX;

    *target = (int32_t)classes_find(catalog->classes, json_string_value(text), exact);
    return *target < 0 ? refuse_name(text, error) : 0;
}

static void advise_on_label(const struct catalog *catalog, double value, struct error *error)
{
    if (catalog->summary.facts.shape.target != TARGET_CLASS || catalog->label_names)
        return;

    if (value != floor(value)) {
        if (isfinite(value) && !catalog->schema)
            error_append(error, ", or to predict real values, set loss.name=mse");
    } else if (!catalog->schema && value < 0)
        error_append(error, ". Remove the samples that have no label; if it is a class, set "
                            "data.classes=by_name");
    else if (catalog->schema && catalog->schema->has_own_labels)
        error_append(error, ", and store each class with the same label in both sets");
    else if (catalog->schema && catalog->label_count > 0 && value >= 0)
        error_append(error, ". If labels are the numbers of the model's outputs, from 0, set "
                            "data.classes=by_index");
}

void *targets_read(const struct catalog *catalog, const struct rows *rows, struct error *error)
{
    const struct catalog_summary *summary = &catalog->summary;
    const size_t bytes = sample_target_bytes(&summary->facts.shape);
    const bool is_text = rows->shard->arrays[PART_TARGET].text;
    json_t *texts = is_text ? targets_read_text(catalog, rows, error) : NULL;
    double *numbers = is_text ? NULL : targets_read_numbers(catalog, rows, error);
    char *targets = texts || numbers ? memory_allocate((size_t)rows->count, bytes, error) : NULL;

    for (int64_t i = 0; targets && i < rows->count; i++) {
        void *target = targets + (size_t)i * bytes;
        const int result =
            numbers ? take_numbers(catalog, numbers + i * summary->target_values, target, error)
                    : take_text(catalog, json_array_get(texts, (size_t)i), target, error);

        if (result < 0) {
            catalog_blame(catalog, rows->shard, PART_TARGET, rows->first + i, error);
            error_append(error, "; check %s.target", catalog->options.key);
            if (numbers && summary->target_values == 1)
                advise_on_label(catalog, numbers[i], error);
            free(targets);
            targets = NULL;
        }
    }
    free(numbers);
    json_decref(texts);
    return targets;
}
