#include "data/table/encoder.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double CYCLE_DAYS[CYCLE_COUNT] = {1, 7, 365.2425};

/* Where one rule finds its column. */
struct link {
    size_t column;
    int64_t *places; /* among the rule's categories, of each stored one; NULL for stored numbers */
    size_t place_count;
};

struct encoder {
    struct column_types *rules;
    struct link *links;
    bool is_idle;
};

static size_t width_of(const struct column_type *rule)
{
    size_t width = rule->kind == COLUMN_CATEGORY ? rule->categories.count + rule->has_other : 1;

    for (int cycle = 0; rule->kind == COLUMN_DATE && cycle < CYCLE_COUNT; cycle++)
        width += rule->cycles[cycle] ? 2 : 0;
    return rule->kind == COLUMN_UNUSED ? 0 : width + rule->has_missing;
}

size_t encoder_count_features(const struct column_types *rules)
{
    size_t count = 0;

    for (size_t i = 0; i < rules->count; i++)
        count += width_of(&rules->items[i]);
    return count;
}

static int add_name(struct name_list *names, const char *column, const char *middle,
                    const char *end, struct error *error)
{
    char *name = text_format(error, "%s%s%s", column, middle, end);
    const int result = name ? names_add(names, name, error) : -1;

    free(name);
    return result;
}

static int name_column(const struct column_type *rule, const char *name, struct name_list *names,
                       struct error *error)
{
    if (rule->kind != COLUMN_CATEGORY && names_add(names, name, error) < 0)
        return -1;

    for (int cycle = 0; cycle < CYCLE_COUNT; cycle++) {
        if (rule->cycles[cycle] &&
            (add_name(names, name, " sin ", date_cycle_names[cycle], error) < 0 ||
             add_name(names, name, " cos ", date_cycle_names[cycle], error) < 0))
            return -1;
    }
    for (size_t i = 0; i < rule->categories.count; i++) {
        if (add_name(names, name, "=", rule->categories.items[i], error) < 0)
            return -1;
    }
    if (rule->has_other && add_name(names, name, " is ", "other", error) < 0)
        return -1;
    return rule->has_missing ? add_name(names, name, " is ", "missing", error) : 0;
}

int encoder_name_features(const struct column_types *rules, struct name_list *names,
                          struct error *error)
{
    struct phrase room;

    for (size_t i = 0; i < rules->count; i++) {
        if (rules->items[i].kind != COLUMN_UNUSED &&
            name_column(&rules->items[i], column_types_name(rules, i, &room), names, error) < 0)
            return -1;
    }
    return 0;
}

void encoder_mark_quantities(const struct column_types *rules, bool *is_quantity)
{
    for (size_t i = 0; i < rules->count; is_quantity += width_of(&rules->items[i++])) {
        if (rules->items[i].kind <= COLUMN_DATE)
            *is_quantity = true;
    }
}

/* Columns that share a name are taken in their order. Returns the count for one that is absent. */
static size_t find_column(struct column_types *stored, const char *name, const bool *taken)
{
    size_t column = MIN_OF((size_t)names_find(&stored->names, name), stored->count);

    while (column < stored->count &&
           (taken[column] || !name_equals(stored->names.items[column], name)))
        column++;
    return column;
}

static int match_names(struct encoder *encoder, struct column_types *stored, const char *origin,
                       struct error *error)
{
    const struct name_list *wanted = &encoder->rules->names;
    bool *taken = memory_allocate(stored->count + 1, sizeof *taken, error);
    struct name_list absent = {0};
    int result = taken ? 0 : -1;

    for (size_t i = 0; result == 0 && i < wanted->count; i++) {
        encoder->links[i].column = find_column(stored, wanted->items[i], taken);
        taken[encoder->links[i].column] = true;
        if (encoder->links[i].column == stored->count)
            result = names_add(&absent, wanted->items[i], error);
    }
    if (result == 0 && absent.count > 0) {
        result = error_input(error, "%s lacks the training set's column%s ", origin,
                             text_plural((int64_t)absent.count));
        names_append_to_error(&absent, error);
        error_append(error, "; its columns are ");
        names_append_to_error(&stored->names, error);
    }
    names_clear(&absent);
    free(taken);
    return result;
}

static int match_columns(struct encoder *encoder, struct column_types *stored, const char *origin,
                         struct error *error)
{
    const size_t count = encoder->rules->count;

    if (encoder->rules->names.count > 0 && stored->names.count > 0)
        return match_names(encoder, stored, origin, error);
    if (stored->count != count)
        return error_input(error,
                           "%s has %zu input%s, but the training set has %zu; give both the same "
                           "columns, or a header that names them",
                           origin, stored->count, text_plural((int64_t)stored->count), count);
    for (size_t i = 0; i < count; i++)
        encoder->links[i].column = i;
    return 0;
}

/* A column that is empty in the whole set is stored as unused, and fits any rule. */
static int link_column(struct link *link, struct column_type *rule,
                       const struct column_type *stored, struct error *error)
{
    const bool fits = stored->kind == rule->kind || stored->kind == COLUMN_UNUSED ||
                      rule->kind == COLUMN_UNUSED ||
                      (rule->kind == COLUMN_CATEGORY && stored->kind == COLUMN_NUMBER);

    if (!fits)
        return error_input(error,
                           "is of the kind %s, but in the training set it is a %s; correct it, or "
                           "pack it with --classes-from to find the line",
                           column_kind_names[stored->kind], column_kind_names[rule->kind]);
    if (rule->kind != COLUMN_CATEGORY)
        return 0;

    /* The first search makes an index, which threads must not race to do. */
    names_find(&rule->categories, "");
    if (stored->kind != COLUMN_CATEGORY)
        return 0;

    link->place_count = stored->categories.count;
    link->places = memory_allocate(link->place_count, sizeof *link->places, error);
    for (size_t i = 0; link->places && i < link->place_count; i++)
        link->places[i] = column_type_find(rule, stored->categories.items[i]);
    return link->places ? 0 : -1;
}

struct encoder *encoder_create(struct column_types *rules, struct column_types *stored,
                               const char *origin, struct error *error)
{
    struct encoder *encoder = memory_allocate(1, sizeof *encoder, error);

    if (!encoder)
        return NULL;

    encoder->rules = rules;
    encoder->is_idle = rules->count == stored->count && column_types_are_plain(rules) &&
                       column_types_are_plain(stored);
    encoder->links = memory_allocate(rules->count, sizeof *encoder->links, error);
    int result = encoder->links ? match_columns(encoder, stored, origin, error) : -1;

    for (size_t i = 0; result == 0 && i < rules->count; i++) {
        struct link *link = &encoder->links[i];
        struct phrase room;

        encoder->is_idle &= link->column == i;
        result = link_column(link, &rules->items[i], &stored->items[link->column], error);
        if (result < 0)
            error_prepend(error, "%s: the column '%s' ", origin,
                          column_types_name(stored, link->column, &room));
    }
    if (result == 0)
        return encoder;
    encoder_destroy(encoder);
    return NULL;
}

void encoder_destroy(struct encoder *encoder)
{
    if (!encoder)
        return;

    for (size_t i = 0; encoder->links && i < encoder->rules->count; i++)
        free(encoder->links[i].places);
    free(encoder->links);
    free(encoder);
}

bool encoder_is_idle(const struct encoder *encoder)
{
    return encoder->is_idle;
}

static void encode_category(struct column_type *rule, const struct link *link, double value,
                            double *features)
{
    int64_t place = COLUMN_UNLISTED;

    if (!link->places)
        place = column_type_find(rule, text_real(value + 0.0).text);
    else if (value >= 0 && value < (double)link->place_count)
        place = link->places[(size_t)value];

    if (place >= 0)
        features[place] = 1;
    else if (rule->has_other)
        features[rule->categories.count] = 1;
}

static void encode_cycles(const struct column_type *rule, double days, double *features)
{
    for (int cycle = 0; cycle < CYCLE_COUNT; cycle++) {
        if (!rule->cycles[cycle])
            continue;

        const double angle = 2 * M_PI * remainder(days, CYCLE_DAYS[cycle]) / CYCLE_DAYS[cycle];
        *features++ = sin(angle);
        *features++ = cos(angle);
    }
}

void encoder_apply(const struct encoder *encoder, const double *row, double *features)
{
    for (size_t i = 0; i < encoder->rules->count; i++) {
        struct column_type *rule = &encoder->rules->items[i];
        const double value = row[encoder->links[i].column];
        const size_t width = width_of(rule);

        if (width == 0)
            continue;

        memset(features, 0, width * sizeof *features);
        if (rule->kind != COLUMN_CATEGORY)
            features[0] = isnan(value) ? rule->fill : value;
        if (rule->has_missing)
            features[width - 1] = isnan(value) ? 1 : 0;
        if (rule->kind == COLUMN_CATEGORY && !isnan(value))
            encode_category(rule, &encoder->links[i], value, features);
        if (rule->kind == COLUMN_DATE && !isnan(value))
            encode_cycles(rule, value, features + 1);
        features += width;
    }
}

void encoder_pick_quantities(const struct encoder *encoder, const double *row, double *features)
{
    for (size_t i = 0; i < encoder->rules->count; i++) {
        const struct column_type *rule = &encoder->rules->items[i];

        for (size_t place = 0, width = width_of(rule); place < width; place++)
            *features++ =
                place == 0 && rule->kind <= COLUMN_DATE ? row[encoder->links[i].column] : NAN;
    }
}
