#include "data/pack/labelling.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/pack/cell.h"
#include "data/pack/spread.h"
#include "data/read/classes.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum {
    /* Whole numbers are surely classes if they span no more than the first of these, and up to the
     * second if they count from 0 or 1 without a gap. Else each needs the third many samples. */
    FEW_CLASSES = 20,
    PLAUSIBLE_CLASSES = 256,
    PLAUSIBLE_SAMPLES = 10
};

/* How far from 1 the probabilities of a row may add up, having been rounded for a text file. */
static const double SUM_TOLERANCE = 0.01;

struct target_stats {
    int64_t count;
    int64_t texts;
    int64_t first_text_position;
    char first_text[64];
    bool fractional;
    double least;
    double most;
    bool trusting;             /* NA may be a class: North America, say */
    struct name_list distinct; /* single labels, until there are too many to be classes */
    bool not_one_hot;
    bool not_probabilities;
    struct spread *spreads; /* for each column of labels */
};

struct phrase labelling_describe(enum target_kind kind, int outputs)
{
    static const char *const nouns[][2] = {
        [TARGET_CLASS] = {"class", "classes"},
        [TARGET_SOFT] = {"class probability", "class probabilities"},
        [TARGET_MULTI_LABEL] = {"yes-or-no label", "yes-or-no labels"},
        [TARGET_REAL] = {"real value", "real values"},
    };
    struct phrase phrase;

    snprintf(phrase.text, sizeof phrase.text, "%.20s %s", text_count(outputs).text,
             nouns[kind][outputs != 1]);
    return phrase;
}

void labelling_clear(struct labelling *targets)
{
    names_clear(&targets->names);
    names_clear(&targets->plain_names);
    free(targets->column);
}

/* One spelling for 7, 7.0 and -0. */
static const char *spell(struct label label, struct phrase *number)
{
    if (label.text)
        return label.text;
    *number = text_real(label.values[0] + 0.0);
    return number->text;
}

/* The place of a row's only 1 among zeros, or -1. */
static int find_hot(const double *values, int width)
{
    int hot = -1;

    for (int i = 0; i < width; i++) {
        if (values[i] != 0 && (values[i] != 1 || hot >= 0))
            return -1;
        if (values[i] == 1)
            hot = i;
    }
    return hot;
}

static bool adds_up_to_one(const double *values, int width)
{
    double sum = 0;

    for (int i = 0; i < width; i++)
        sum += values[i];
    return fabs(sum - 1) <= SUM_TOLERANCE;
}

static void note_numbers(struct target_stats *stats, const double *values, int width)
{
    for (int i = 0; i < width; i++) {
        spread_add(&stats->spreads[i], values[i]);
        stats->fractional |= values[i] != floor(values[i]);
        stats->least = fmin(stats->least, values[i]);
        stats->most = fmax(stats->most, values[i]);
    }
    stats->not_one_hot |= find_hot(values, width) < 0;
    stats->not_probabilities |= !adds_up_to_one(values, width);
}

static int check_class_name(const char *name, bool trusting, struct error *error)
{
    if (!name[0] || (!trusting && cell_is_missing(name)))
        return error_input(
            error, "the label '%s' is a missing value; fill it in, or remove the sample%s", name,
            name[0] ? ", or take it as a class name with --target-kind class" : "");
    if (strlen(name) > LABELLING_MAX_NAME_BYTES)
        return error_input(error, "the label '%.40s...' is over the limit of %d bytes", name,
                           LABELLING_MAX_NAME_BYTES);
    if (!name_is_utf8(name))
        return error_input(error, "the class name '%s' is not UTF-8; save it as that", name);
    return 0;
}

static int note_label(struct target_stats *stats, const struct source *labels, struct label label,
                      struct error *error)
{
    struct phrase number;

    stats->count++;
    if (!label.text) {
        note_numbers(stats, label.values, labels->label_width);
    } else if (stats->texts++ == 0) {
        stats->first_text_position = labels->position;
        snprintf(stats->first_text, sizeof stats->first_text, "%s", label.text);
    }

    if (labels->label_width > 1 || stats->distinct.count > LABELLING_MAX_CLASSES)
        return 0;

    const char *name = spell(label, &number);
    if (names_find(&stats->distinct, name) >= 0)
        return 0;
    if (check_class_name(name, stats->trusting, error) < 0)
        return source_locate(labels, labels->position, error);
    return names_add_normalized(&stats->distinct, name, error);
}

/* Prices and ages are whole numbers too. */
static int check_whole_numbers(const struct target_stats *stats, const struct source *labels,
                               struct error *error)
{
    const double span = stats->most - stats->least + 1;
    const double distinct = (double)stats->distinct.count;
    const bool counts_up = distinct == span && (stats->least == 0 || stats->least == 1);
    const bool recur = (double)stats->count >= PLAUSIBLE_SAMPLES * distinct;

    if (span <= FEW_CLASSES || (counts_up && span <= PLAUSIBLE_CLASSES) ||
        (recur && (counts_up || distinct <= FEW_CLASSES)))
        return 0;
    return error_input(error,
                       "%s: the labels are whole numbers from %.0f to %.0f, which may be classes "
                       "or quantities; say which with --target-kind class or --target-kind real",
                       labels->path.text, stats->least, stats->most);
}

static int refuse_text(const struct target_stats *stats, const struct source *labels,
                       const char *advice, struct error *error)
{
    error_describe(error, STINT_BAD_INPUT, "the label '%s' is not a number%s", stats->first_text,
                   advice);
    return source_locate(labels, stats->first_text_position, error);
}

static int guess_kind(struct labelling *targets, const struct target_stats *stats,
                      const struct source *labels, struct error *error)
{
    const bool within_one = stats->least >= 0 && stats->most <= 1;

    if (labels->label_width > 1) {
        targets->kind = !stats->not_one_hot                       ? TARGET_CLASS
                        : within_one && !stats->fractional        ? TARGET_MULTI_LABEL
                        : within_one && !stats->not_probabilities ? TARGET_SOFT
                                                                  : TARGET_REAL;
        return 0;
    }

    targets->kind = stats->fractional ? TARGET_REAL : TARGET_CLASS;
    if (stats->texts > 0 && stats->texts < stats->count)
        return refuse_text(stats, labels,
                           ", though others are; correct it, or take them all as class names with "
                           "--target-kind class",
                           error);
    if (stats->texts == 0 && !stats->fractional)
        return check_whole_numbers(stats, labels, error);
    return 0;
}

/* Typed labels drift: cat, Cat, cat., and cat in full-width letters. But single letters may well be
 * classes in both cases. */
static int refuse_twins(const struct name_list *names, const char *path, struct error *error)
{
    struct name_list plain_names = {0};
    int result = 0;

    for (size_t i = 0; i < names->count && result == 0; i++) {
        char *plain = (char *)utf8proc_NFKC((const utf8proc_uint8_t *)names->items[i]);
        size_t length = 0;

        if (!plain) {
            result = error_failure(error, "out of memory");
            break;
        }
        for (; plain[length]; length++)
            plain[length] = (char)tolower((unsigned char)plain[length]);
        while (length > 0 && strchr(". ", plain[length - 1]))
            length--;
        plain[length] = '\0';

        const int64_t twin = names_find(&plain_names, plain);
        if (twin >= 0 && length > 1)
            result = error_input(error,
                                 "%s: '%s' and '%s' may be one class or two; spell them alike, or "
                                 "keep both with --target-kind class",
                                 path, names->items[twin], names->items[i]);
        else
            result = names_add(&plain_names, plain, error);
        free(plain);
    }
    names_clear(&plain_names);
    return result;
}

/* Whole numbers from 0 are their own classes, even if this set lacks some. Any others are names, so
 * that no class is made up for the numbers below them; and so are a few far apart, like 0 and 255.
 */
static bool are_own_classes(const struct labelling *targets, const struct target_stats *stats)
{
    return stats->texts == 0 && !stats->fractional && stats->least == 0 &&
           stats->most < LABELLING_MAX_CLASSES &&
           (targets->kind_given || stats->most < fmax(FEW_CLASSES, (double)stats->distinct.count));
}

static int name_classes(struct labelling *targets, struct target_stats *stats,
                        const struct source *labels, struct error *error)
{
    if (stats->distinct.count > LABELLING_MAX_CLASSES)
        return error_input(error,
                           "%s has over %s different labels, the limit on classes; are "
                           "these the right labels?",
                           labels->path.text, text_count(LABELLING_MAX_CLASSES).text);

    if (are_own_classes(targets, stats)) {
        targets->outputs = (int)stats->most + 1;
        return 0;
    }

    names_sort_classes(&stats->distinct);
    if (!targets->kind_given && refuse_twins(&stats->distinct, labels->path.text, error) < 0)
        return -1;

    targets->outputs = (int)stats->distinct.count;
    return names_add_all(&targets->names, &stats->distinct, error);
}

/* Columns of labels are matched by place, so the two sets must have them in one order. */
static int check_origin(const struct labelling *targets, const struct source *labels,
                        struct error *error)
{
    const struct name_list *names = &labels->label_names;

    if (labels->label_width != targets->outputs)
        return error_input(error, "%s has %d label%s for each sample, but %s has %d",
                           labels->path.text, labels->label_width, text_plural(labels->label_width),
                           targets->origin, targets->outputs);

    for (size_t i = 0; i < MIN_OF(names->count, targets->names.count); i++) {
        if (!name_equals(names->items[i], targets->names.items[i]))
            return error_input(error, "%s has the target '%s' where %s has '%s'", labels->path.text,
                               names->items[i], targets->origin, targets->names.items[i]);
    }
    return 0;
}

/* 7, 07 and 7.0 are one class, as they are in training. */
static const char *plain_name(const char *name, struct phrase *room)
{
    int64_t number;

    if (!classes_number(name, &number))
        return name;
    snprintf(room->text, sizeof room->text, "%" PRId64, number);
    return room->text;
}

static int list_plain_names(struct labelling *targets, struct error *error)
{
    struct phrase room;

    for (size_t i = 0; i < targets->names.count; i++) {
        if (names_add(&targets->plain_names, plain_name(targets->names.items[i], &room), error) < 0)
            return -1;
    }
    return 0;
}

static int decide(struct labelling *targets, struct target_stats *stats,
                  const struct source *labels, struct error *error)
{
    if (stats->count == 0)
        return error_input(error, "%s holds no samples%s", labels->path.text,
                           labels->skipped > 0 ? " that have a target" : "");
    if (!targets->kind_given && guess_kind(targets, stats, labels, error) < 0)
        return -1;

    if (targets->kind == TARGET_CLASS && labels->label_names.count == 1 &&
        !(targets->column = text_format(error, "%s", labels->label_names.items[0])))
        return -1;

    if (targets->kind == TARGET_CLASS && labels->label_width == 1)
        return targets->origin ? list_plain_names(targets, error)
                               : name_classes(targets, stats, labels, error);
    if (stats->texts > 0)
        return refuse_text(stats, labels, ", so the targets can only be classes", error);
    if (targets->origin)
        return check_origin(targets, labels, error);

    targets->outputs = labels->label_width;
    return names_add_all(&targets->names, &labels->label_names, error);
}

int64_t labelling_survey(struct labelling *targets, struct source *labels,
                         struct source_progress progress, struct error *error)
{
    struct target_stats stats = {
        .least = INFINITY,
        .most = -INFINITY,
        .trusting = !labels->type->unit || (targets->kind_given && targets->kind == TARGET_CLASS)};
    struct source_sample sample;
    int result;

    stats.spreads = memory_allocate((size_t)labels->label_width, sizeof *stats.spreads, error);
    if (!stats.spreads)
        return -1;

    do {
        result = source_next(labels, &sample, error);
        if (result > 0 && note_label(&stats, labels, sample.label, error) < 0)
            result = -1;
        if (result > 0 && progress.report)
            progress.report(progress.context, stats.count, 0);
    } while (result > 0);

    if (result == 0)
        result = decide(targets, &stats, labels, error);
    for (int i = 0; i < labels->label_width && targets->kind == TARGET_REAL; i++)
        targets->needs_doubles |= spread_needs_doubles(&stats.spreads[i]);
    names_clear(&stats.distinct);
    free(stats.spreads);
    return result < 0 ? -1 : stats.count;
}

size_t labelling_bytes(const struct labelling *targets)
{
    if (targets->kind == TARGET_CLASS)
        return sizeof(int64_t);
    return targets->outputs * (targets->needs_doubles ? sizeof(double) : sizeof(float));
}

static int64_t find_class(struct labelling *targets, struct label label, struct error *error)
{
    struct phrase number;
    const char *name = spell(label, &number);
    struct phrase room;
    int64_t class = names_find(&targets->names, name);

    if (class < 0)
        class = names_find(&targets->plain_names, plain_name(name, &room));
    if (targets->names.count == 0 && !classes_number(name, &class))
        class = -1;
    if (class >= 0 && class < targets->outputs)
        return class;

    if (!targets->origin)
        return error_input(error, "the file changed while it was being packed");

    error_describe(error, STINT_BAD_INPUT, "the class '%s' is not among those of %s, which are ",
                   name, targets->origin);
    if (targets->names.count > 0)
        names_append_to_error(&targets->names, error);
    else
        error_append(error, "0 to %d", targets->outputs - 1);
    error_append(error, "; rename it, or remove its samples");
    return -1;
}

static int encode_class(struct labelling *targets, int width, struct label label, int64_t *stored,
                        struct error *error)
{
    *stored = width == 1 ? find_class(targets, label, error) : find_hot(label.values, width);
    if (*stored < 0 && width > 1)
        return error_input(error, "as a class, a row of labels must be one 1 among zeros; choose "
                                  "another --target-kind");
    return *stored < 0 ? -1 : 0;
}

static int encode_values(const struct labelling *targets, int width, const double *values,
                         void *stored, struct error *error)
{
    if (!values || width != targets->outputs)
        return error_input(error, "the file changed while it was being packed");

    for (int i = 0; i < width; i++) {
        if (targets->kind != TARGET_REAL && (values[i] < 0 || values[i] > 1))
            return error_input(error, "the label %g is not from 0 to 1, as %s targets must be",
                               values[i], target_kind_names[targets->kind]);
        if (targets->needs_doubles)
            ((double *)stored)[i] = values[i];
        else
            ((float *)stored)[i] = (float)values[i];
    }
    if (targets->kind == TARGET_SOFT && !adds_up_to_one(values, width))
        return error_input(error, "the labels do not add up to 1, as soft targets must");
    return 0;
}

int labelling_encode(struct labelling *targets, const struct source *labels, struct label label,
                     void *stored, struct error *error)
{
    const int width = labels->label_width;
    const int result = targets->kind == TARGET_CLASS
                           ? encode_class(targets, width, label, stored, error)
                           : encode_values(targets, width, label.values, stored, error);

    return result < 0 ? source_locate(labels, labels->position, error) : 0;
}
