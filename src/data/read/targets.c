#include "data/read/targets.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

enum {
    RUN_VALUES = 1 << 16,
    MOST_RUN_VALUES = 1 << 21
};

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
    const int64_t run = MIN_OF(usual, DIVIDE_UP(MOST_RUN_VALUES, values));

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
        files_give_back(catalog->files, file);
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

    files_give_back(catalog->files, file);
    return texts;
}

static int take_label(const struct catalog_summary *summary, double value, int32_t *target,
                      struct error *error)
{
    const int first = summary->first_label;
    const int last = first + summary->facts.form.outputs - 1;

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

int targets_check_floats(const struct sample_form *form, const float *target, struct error *error)
{
    double sum = 0;

    for (int i = 0; i < form->outputs; i++) {
        sum += target[i];

        if (!isfinite(target[i]))
            return error_input(error, "has %s, but a target must be a finite number",
                               text_real(target[i]).text);
        if (form->target != TARGET_REAL && (target[i] < 0 || target[i] > 1))
            return error_input(error, "has %.7g, but %s must be from 0 to 1", target[i],
                               form->target == TARGET_SOFT ? "probabilities of classes"
                                                           : "labels for binary cross-entropy");
    }
    if (form->target == TARGET_SOFT && fabs(sum - 1) > TARGETS_SUM_TOLERANCE)
        return error_input(error, "adds up to %g, but probabilities of classes must add up to 1",
                           sum);
    return 0;
}

static int take_floats(const struct sample_form *form, const double *values, float *target,
                       struct error *error)
{
    for (int i = 0; i < form->outputs; i++) {
        target[i] = (float)values[i];
        if (isfinite(values[i]) && !isfinite(target[i]))
            return error_input(error, "has %s, but a target must be a finite number in float32",
                               text_real(values[i]).text);
    }
    return targets_check_floats(form, target, error);
}

/* Beside soft targets, a validation set often has plain classes. */
static int take_numbers(const struct catalog_summary *summary, const double *values, void *target,
                        struct error *error)
{
    const struct sample_form *form = &summary->facts.form;
    int32_t label;

    if (form->target == TARGET_CLASS)
        return summary->target_values == 1 ? take_label(summary, values[0], target, error)
                                           : take_one_hot(values, form->outputs, target, error);
    if (summary->target_values == form->outputs)
        return take_floats(form, values, target, error);

    if (take_label(summary, values[0], &label, error) < 0)
        return -1;
    ((float *)target)[label] = 1;
    return 0;
}

static int take_text(const struct catalog *catalog, const json_t *text, int32_t *target,
                     struct error *error)
{
    const json_t *index = json_object_get(catalog->classes, json_string_value(text));

    if (!index)
        return error_input(error, "is '%.100s', but the training set has no such class",
                           json_string_value(text));
    *target = (int32_t)json_integer_value(index);
    return 0;
}

void *targets_read(const struct catalog *catalog, const struct rows *rows, struct error *error)
{
    const struct catalog_summary *summary = &catalog->summary;
    const size_t bytes = form_target_bytes(&summary->facts.form);
    const bool is_text = rows->shard->arrays[PART_TARGET].text;
    json_t *texts = is_text ? targets_read_text(catalog, rows, error) : NULL;
    double *numbers = is_text ? NULL : targets_read_numbers(catalog, rows, error);
    char *targets = texts || numbers ? memory_allocate((size_t)rows->count, bytes, error) : NULL;

    for (int64_t i = 0; targets && i < rows->count; i++) {
        void *target = targets + (size_t)i * bytes;
        const int result =
            numbers ? take_numbers(summary, numbers + i * summary->target_values, target, error)
                    : take_text(catalog, json_array_get(texts, (size_t)i), target, error);

        if (result < 0) {
            catalog_blame(catalog, rows->shard, PART_TARGET, rows->first + i, error);
            error_append(error, "; check %s.target", catalog->options.key);
            free(targets);
            targets = NULL;
        }
    }
    free(numbers);
    json_decref(texts);
    return targets;
}
