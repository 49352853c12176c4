#include "data/file_loader/row_features.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/pack/column_survey.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_REPORTED = 10 /* columns */
};

int row_features_open(struct row_features *features, struct source *source,
                      struct column_types *rules, struct error *error)
{
    *features = (struct row_features){source, rules};
    if (source->rank != 1 || (size_t)source->extents[0] != rules->count)
        return error_input(error, "%s does not have the %zu input column%s of the training set; %s",
                           source->path.text, rules->count, text_plural((int64_t)rules->count),
                           source_surplus_advice(source));

    if (source->type->feature == FEATURE_COLUMNS
            ? column_survey_follow(source, rules, error) < 0
            : column_types_begin(&source->types, rules->count, &(struct name_list){0}, error) < 0)
        return -1;
    if (source->encoding == INPUT_FLOATS)
        source->encoding = INPUT_DOUBLES;

    features->row = memory_allocate(rules->count, sizeof *features->row, error);
    features->surprises = memory_allocate(rules->count, sizeof *features->surprises, error);
    if (features->row && features->surprises)
        features->encoder = encoder_create(rules, &source->types, source->path.text, error);
    return features->encoder ? 0 : -1;
}

void row_features_close(struct row_features *features)
{
    encoder_destroy(features->encoder);
    free(features->row);
    free(features->surprises);
}

void row_features_take(struct row_features *features, const struct source_sample *sample)
{
    for (size_t i = 0; i < features->rules->count; i++) {
        const struct column_type *type = &features->source->types.items[i];
        const double value = features->source->encoding == INPUT_BYTES
                                 ? ((const uint8_t *)sample->input)[i]
                                 : ((const double *)sample->input)[i];

        features->row[i] = value;
        features->surprises[i] += isnan(value)
                                      ? !type->has_missing && type->kind != COLUMN_UNUSED
                                      : type->kind == COLUMN_CATEGORY && value == COLUMN_UNLISTED;
    }
}

void row_features_report(const struct row_features *features)
{
    for (size_t i = 0, reported = 0; i < features->rules->count && reported < MAX_REPORTED; i++) {
        const struct column_type *rule = &features->rules->items[i];
        const int64_t count = features->surprises[i];
        struct phrase room;

        if (count == 0)
            continue;
        reported++;
        log_note(
            "%s: in %s row%s the column '%s' %s", features->source->path.text,
            text_count(count).text, text_plural(count),
            column_types_name(features->rules, i, &room),
            rule->kind != COLUMN_CATEGORY
                ? "is missing, which it never was in training; the training mean stands in"
            : rule->has_other
                ? "has a category that was rare or absent in training, and counts as 'other'"
                : "has a category that training never saw, and counts as none of the known ones");
    }
}
