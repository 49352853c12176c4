#include "data/pack/source.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *const source_tag_options[TAG_COUNT] = {[TAG_NAME] = "--name", [TAG_GROUP] = "--group"};

int source_check_options(const struct source_type *type, const char *path,
                         const struct source_options *options, struct error *error)
{
    const enum source_feature of_text = type->has_members ? FEATURE_NONE : FEATURE_COLUMNS;
    const struct {
        const char *name;
        bool given;
        enum source_feature feature;
    } rows[] = {
        {"--target", options->targets.count > 0 && !type->has_members, FEATURE_COLUMNS},
        {"--input", options->member && !type->has_members, FEATURE_NONE},
        {"--categories", options->categories.count > 0, FEATURE_COLUMNS},
        {"--dates", options->day_first != CHOICE_OPEN, FEATURE_COLUMNS},
        {"--drop", options->dropped.count > 0, FEATURE_COLUMNS},
        {source_tag_options[TAG_NAME], options->tag_columns[TAG_NAME] != NULL, FEATURE_COLUMNS},
        {source_tag_options[TAG_GROUP], options->tag_columns[TAG_GROUP] != NULL, FEATURE_COLUMNS},
        {"--header", options->header != CHOICE_OPEN, of_text},
        {"--decimal", options->decimal_comma != CHOICE_OPEN, of_text},
        {"--channels", options->channels_first != CHOICE_OPEN, FEATURE_CHANNELS},
        {"--resize", options->short_side > 0, FEATURE_PICTURES},
        {"--quality", options->quality > 0, FEATURE_PICTURES},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].given && (rows[i].feature != type->feature || type->feature == FEATURE_NONE))
            return error_input(error, "%s is %s, to which %s does not apply; leave it out", path,
                               type->name, rows[i].name);
    }
    return 0;
}

void source_options_clear(struct source_options *options)
{
    names_clear(&options->targets);
    names_clear(&options->dropped);
    names_clear(&options->categories);
}

void source_close(struct source *source)
{
    if (!source)
        return;

    if (source->state)
        source->type->close(source);
    names_clear(&source->columns);
    names_clear(&source->label_names);
    column_types_clear(&source->types);
    free(source->are_categories);
    free(source->unwanted);
    free(source->kept);
    free(source->kept_values);
    free(source);
}

size_t source_value_bytes(const struct source *source)
{
    if (source->encoding == INPUT_DOUBLES)
        return sizeof(double);
    return source->encoding == INPUT_FLOATS ? sizeof(float) : 1;
}

int source_leave_out(struct source *source, const bool *unwanted, struct error *error)
{
    const int count = source->extents[0];
    struct name_list names = source->columns;
    int result = 0;

    source->kept = memory_allocate((size_t)count, sizeof *source->kept, error);
    source->kept_values = memory_allocate((size_t)count, sizeof(double), error);
    if (!source->kept || !source->kept_values)
        return -1;

    source->extents[0] = 0;
    source->columns = (struct name_list){0};
    for (int i = 0; i < count && result == 0; i++) {
        if (unwanted[i])
            continue;
        source->kept[source->extents[0]++] = i;
        result = names.count > 0 ? names_add(&source->columns, names.items[i], error) : 0;
    }
    names_clear(&names);
    return result;
}

const char *source_surplus_advice(const struct source *source)
{
    return source->type->feature == FEATURE_COLUMNS
               ? "name any other columns with --drop"
               : "save the array without any other columns, such as row numbers";
}

int source_next(struct source *source, struct source_sample *sample, struct error *error)
{
    *sample = (struct source_sample){0};
    const int found = source->type->next(source, sample, error);

    if (found <= 0 || !source->kept)
        return found;

    const size_t bytes = source_value_bytes(source);
    for (int i = 0; i < source->extents[0]; i++)
        memcpy((char *)source->kept_values + i * bytes,
               (const char *)sample->input + source->kept[i] * bytes, bytes);
    sample->input = source->kept_values;
    sample->size = (size_t)source->extents[0] * bytes;
    return found;
}

int source_locate(const struct source *source, int64_t position, struct error *error)
{
    if (source->type->unit)
        error_prepend(error, "%s, %s %" PRId64 ": ", source->path.text, source->type->unit,
                      position);
    else
        error_prepend(error, "%s: ", source->path.text);
    return -1;
}
