/* Works out what a set's targets are. Whether each fits is checked when it is read. */
#include "data/read/targets.h"

#include "base/memory.h"
#include "base/text.h"
#include "model/loss.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FEW_CLASSES = 100 /* up to here, it is not odd for most not to occur */
};

/* What all the stored values have in common. */
struct census {
    double least;
    double most;
    bool whole;
    bool sums_to_one; /* in each row */
    int64_t distinct; /* whole values that could be classes */
    bool *seen;
};

static int count_rows(const struct catalog *catalog, const struct rows *rows, struct census *census,
                      struct error *error)
{
    const int64_t width = catalog->summary.target_values;
    double *values = targets_read_numbers(catalog, rows, error);

    if (!values)
        return -1;

    for (int64_t row = 0; row < rows->count; row++) {
        double sum = 0;

        for (int64_t i = row * width; i < (row + 1) * width; i++) {
            const double value = values[i];
            const bool is_label = value >= 0 && value < SET_MOST_CLASSES && value == (int)value;

            /* It is refused later, whatever the others turn out to be. */
            if (!isfinite(value))
                continue;
            sum += value;
            census->least = MIN_OF(census->least, value);
            census->most = MAX_OF(census->most, value);
            census->whole &= is_label || value == floor(value);
            if (is_label) {
                census->distinct += !census->seen[(int)value];
                census->seen[(int)value] = true;
            }
        }
        census->sums_to_one &= fabs(sum - 1) <= TARGETS_SUM_TOLERANCE;
    }
    free(values);
    return 0;
}

static int take_census(const struct catalog *catalog, struct census *census, struct error *error)
{
    *census = (struct census){.least = INFINITY, .most = -INFINITY, true, true};
    census->seen = memory_allocate(SET_MOST_CLASSES, sizeof *census->seen, error);
    int result = census->seen ? 0 : -1;

    for (struct rows rows = {0}; result == 0 && targets_next(catalog, &rows);)
        result = count_rows(catalog, &rows, census, error);
    free(census->seen);
    return result;
}

static int refuse(const struct catalog *catalog, struct error *error)
{
    error_prepend(error, "%s: %s ", catalog->options.path, catalog_dataset(catalog, PART_TARGET));
    return -1;
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static int name_classes_in_order(struct catalog *catalog, json_t *distinct, struct error *error)
{
    const size_t count = json_object_size(distinct);
    const char **sorted = memory_allocate(count, sizeof *sorted, error);
    void *item = json_object_iter(distinct);

    if (!sorted)
        return -1;
    for (size_t i = 0; i < count; i++, item = json_object_iter_next(distinct, item))
        sorted[i] = json_object_iter_key(item);
    qsort(sorted, count, sizeof *sorted, compare_names);

    json_t *names = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(names, json_string(sorted[i]));
    free(sorted);
    return catalog_name_classes(catalog, names, error);
}

static int settle_text(struct catalog *catalog, struct error *error)
{
    struct sample_form *form = &catalog->summary.facts.form;
    json_t *distinct = json_object();
    int result = 0;

    for (struct rows rows = {0}; result == 0 && targets_next(catalog, &rows);) {
        json_t *texts = targets_read_text(catalog, &rows, error);

        for (size_t i = 0; i < json_array_size(texts); i++)
            json_object_set_new(distinct, json_string_value(json_array_get(texts, i)), json_null());
        result = texts ? 0 : -1;
        json_decref(texts);

        if (json_object_size(distinct) > SET_MOST_CLASSES) {
            error_describe(error, STINT_BAD_INPUT, "names more than the limit of %d classes",
                           SET_MOST_CLASSES);
            result = refuse(catalog, error);
        }
    }

    form->target = TARGET_CLASS;
    form->outputs = (int)json_object_size(distinct);
    if (result == 0)
        result = name_classes_in_order(catalog, distinct, error);
    json_decref(distinct);
    return result;
}

static int name_classes_from_one(struct catalog *catalog, struct error *error)
{
    json_t *names = json_array();

    for (int label = 1; label <= catalog->summary.facts.form.outputs; label++)
        json_array_append_new(names, json_sprintf("%d", label));
    return catalog_name_classes(catalog, names, error);
}

/* One number for each sample. A -1 is most likely a sample without a label, and is named as such.
 */
static int settle_single(struct catalog *catalog, const struct census *census, bool must_be_classes,
                         struct error *error)
{
    struct catalog_summary *summary = &catalog->summary;
    const double usual_most = MAX_OF(2.0 * (double)census->distinct, FEW_CLASSES);
    const bool like_classes =
        census->least >= -1 && census->least <= 1 && census->most < usual_most;

    if (!must_be_classes && (!census->whole || (!like_classes && catalog->options.lenient)))
        return 0;
    if (!must_be_classes && !like_classes && census->least <= census->most) {
        error_describe(error, STINT_BAD_INPUT,
                       "has whole numbers from %s to %s, which may be real values or classes; set "
                       "loss.name=mse for values, or loss.name=cross_entropy for classes, which "
                       "count from 0",
                       text_real(census->least).text, text_real(census->most).text);
        return refuse(catalog, error);
    }

    const double classes = MAX_OF(census->most + 1, (double)json_object_size(catalog->classes));
    summary->first_label = summary->matlab && census->least >= 1 && census->most >= 1;
    summary->facts.form.target = TARGET_CLASS;
    summary->facts.form.outputs =
        (int)fmax(1, fmin(classes, SET_MOST_CLASSES)) - summary->first_label;
    return summary->first_label ? name_classes_from_one(catalog, error) : 0;
}

static enum target_kind kind_of_rows(const struct census *census, bool must_be_classes)
{
    const bool fractions = census->least >= 0 && census->most <= 1;

    if (fractions && census->sums_to_one)
        return census->whole ? TARGET_CLASS : TARGET_SOFT;
    if (must_be_classes)
        return TARGET_SOFT;
    return fractions && census->whole ? TARGET_MULTI_LABEL : TARGET_REAL;
}

/* The user's loss comes before the shards' word, but the indices of named classes are no values. */
static bool is_told(const struct catalog *catalog, enum target_kind *kind)
{
    const struct catalog_summary *summary = &catalog->summary;
    const struct set_options *options = &catalog->options;
    const bool states_classes =
        summary->has_stated_target && summary->stated_target == TARGET_CLASS;

    *kind = summary->stated_target;
    if (!options->has_loss)
        return summary->has_stated_target;

    if (options->loss == LOSS_BINARY_CROSS_ENTROPY)
        *kind = TARGET_MULTI_LABEL;
    else if (loss_is_for_values(options->loss) && !(states_classes && catalog->class_names))
        *kind = TARGET_REAL;
    else if (!summary->has_stated_target || *kind != TARGET_SOFT)
        *kind = TARGET_CLASS;
    return true;
}

static int settle_numbers(struct catalog *catalog, struct error *error)
{
    const struct catalog_summary *summary = &catalog->summary;
    struct sample_form *form = &catalog->summary.facts.form;
    struct census census;

    form->outputs = (int)summary->target_values;
    const bool told = is_told(catalog, &form->target);
    if (told && form->target != TARGET_CLASS)
        return 0;
    if (told && summary->target_values == 1 && summary->stated_classes > 0) {
        form->outputs = (int)MIN_OF(summary->stated_classes, SET_MOST_CLASSES);
        return 0;
    }

    if (take_census(catalog, &census, error) < 0)
        return -1;
    form->target = summary->target_values == 1 ? TARGET_REAL : kind_of_rows(&census, told);
    return summary->target_values == 1 ? settle_single(catalog, &census, told, error) : 0;
}

static int settle_like(struct catalog *catalog, const struct pattern *training, struct error *error)
{
    struct catalog_summary *summary = &catalog->summary;
    const struct sample_form *form = &training->facts.form;
    const bool is_text = catalog->shards[0].arrays[PART_TARGET].text;
    const bool takes_labels = form->target == TARGET_CLASS || form->target == TARGET_SOFT;

    summary->facts.form.target = form->target;
    summary->facts.form.outputs = form->outputs;
    summary->first_label = summary->matlab && training->first_label;
    if (catalog->options.no_targets)
        return 0;

    if (is_text && (form->target != TARGET_CLASS || !training->class_names)) {
        error_describe(error, STINT_BAD_INPUT,
                       "holds text, but the training set's targets are numbers; check %s.target",
                       catalog->options.key);
        return refuse(catalog, error);
    }
    if (summary->target_values != form->outputs && !(takes_labels && summary->target_values == 1)) {
        error_describe(error, STINT_BAD_INPUT,
                       "has %" PRId64 " value%s for each sample, but the training set has %d "
                       "output%s; check %s.target",
                       summary->target_values, text_plural(summary->target_values), form->outputs,
                       text_plural(form->outputs), catalog->options.key);
        return refuse(catalog, error);
    }

    if (!training->class_names)
        return 0;
    if (catalog->class_names && !training->first_label &&
        pattern_check_classes(training, catalog->class_names, catalog->options.path, error) < 0) {
        error_append(error, "; pack it again with --classes-from %s",
                     training->options.path ? training->options.path : "the training set");
        return -1;
    }
    return catalog_name_classes(catalog, json_loads(training->class_names, 0, NULL), error);
}

int targets_settle(struct catalog *catalog, struct error *error)
{
    if (catalog->options.pattern)
        return settle_like(catalog, catalog->options.pattern, error);
    if (catalog->shards[0].arrays[PART_TARGET].text)
        return settle_text(catalog, error);
    if (settle_numbers(catalog, error) < 0)
        return -1;

    /* Names that do not fit the outputs are of something else. */
    json_t *names = catalog->class_names ? json_loads(catalog->class_names, 0, NULL) : NULL;
    if (json_array_size(names) != (size_t)catalog->summary.facts.form.outputs) {
        free(catalog->class_names);
        json_decref(catalog->classes);
        catalog->class_names = NULL;
        catalog->classes = NULL;
    }
    json_decref(names);
    return 0;
}
