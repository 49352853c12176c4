#include "data/table/column_types.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const column_kind_names[] = {"number", "date", "category", "unused"};
const char *const date_cycle_names[] = {"day", "week", "year"};
static const char *const order_names[] = {NULL, "day-first", "month-first"};

int column_types_begin(struct column_types *types, size_t count, const struct name_list *names,
                       struct error *error)
{
    types->items = memory_allocate(count, sizeof *types->items, error);
    if (!types->items)
        return -1;
    types->count = count;
    return names_add_all(&types->names, names, error);
}

void column_types_clear(struct column_types *types)
{
    for (size_t i = 0; i < types->count; i++)
        names_clear(&types->items[i].categories);
    free(types->items);
    names_clear(&types->names);
    *types = (struct column_types){0};
}

const char *column_types_name(const struct column_types *types, size_t column, struct phrase *room)
{
    if (types->names.count > 0)
        return types->names.items[column];
    snprintf(room->text, sizeof room->text, "%zu", column + 1);
    return room->text;
}

int64_t column_type_find(struct column_type *type, const char *category)
{
    int64_t found = names_find(&type->categories, category);

    if (found >= 0 || strlen(category) < 2)
        return found;

    for (size_t i = 0; i < type->categories.count; i++) {
        if (strcasecmp(type->categories.items[i], category) != 0)
            continue;
        if (found >= 0)
            return COLUMN_UNLISTED;
        found = (int64_t)i;
    }
    return found;
}

bool column_types_are_plain(const struct column_types *types)
{
    for (size_t i = 0; i < types->count; i++) {
        if (types->items[i].kind != COLUMN_NUMBER || types->items[i].has_missing)
            return false;
    }
    return true;
}

static json_t *write_column(const struct column_type *type, const char *name, bool with_rules)
{
    const bool is_category = type->kind == COLUMN_CATEGORY;
    json_t *categories = is_category ? json_array() : NULL;
    json_t *cycles = with_rules && type->kind == COLUMN_DATE ? json_array() : NULL;

    for (size_t i = 0; categories && i < type->categories.count; i++)
        json_array_append_new(categories, json_string(type->categories.items[i]));
    for (int cycle = 0; cycles && cycle < CYCLE_COUNT; cycle++) {
        if (type->cycles[cycle])
            json_array_append_new(cycles, json_string(date_cycle_names[cycle]));
    }
    return json_pack("{ss* ss ss* so* so* so* so* so*}", "name", name, "kind",
                     column_kind_names[type->kind], "order", order_names[type->order], "categories",
                     categories, "other", type->has_other ? json_true() : NULL, "fill",
                     with_rules && type->kind <= COLUMN_DATE ? json_real(type->fill) : NULL,
                     "cycles", cycles, "missing", type->has_missing ? json_true() : NULL);
}

json_t *column_types_write(const struct column_types *types, const int *kept, size_t count,
                           bool with_rules)
{
    json_t *list = json_array();

    for (size_t i = 0; i < (kept ? count : types->count); i++) {
        const size_t column = kept ? (size_t)kept[i] : i;
        const char *name = types->names.count > 0 ? types->names.items[column] : NULL;

        if (json_array_append_new(list, write_column(&types->items[column], name, with_rules)) <
            0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* Returns `count` for a word that is not there. */
static size_t find_word(const json_t *word, const char *const *words, size_t count)
{
    size_t place = 0;

    while (place < count && !(words[place] && json_is_string(word) &&
                              strcmp(json_string_value(word), words[place]) == 0))
        place++;
    return place;
}

static int damaged(struct error *error)
{
    return error_input(error, "the description of the table's columns is damaged");
}

static int add_name(struct name_list *names, const json_t *name, struct error *error)
{
    return json_is_string(name) ? names_add(names, json_string_value(name), error) : damaged(error);
}

static int read_column(struct column_type *type, const json_t *given, struct error *error)
{
    const json_t *categories = json_object_get(given, "categories");
    const json_t *cycles = json_object_get(given, "cycles");
    const size_t kind =
        find_word(json_object_get(given, "kind"), column_kind_names, COUNT_OF(column_kind_names));

    if (kind == COUNT_OF(column_kind_names))
        return damaged(error);

    type->kind = (enum column_kind)kind;
    type->order = find_word(json_object_get(given, "order"), order_names, COUNT_OF(order_names)) %
                  COUNT_OF(order_names);
    type->has_missing = json_is_true(json_object_get(given, "missing"));
    type->has_other = json_is_true(json_object_get(given, "other"));
    type->fill = json_number_value(json_object_get(given, "fill"));

    for (size_t i = 0; i < json_array_size(cycles); i++) {
        const size_t cycle = find_word(json_array_get(cycles, i), date_cycle_names, CYCLE_COUNT);

        if (cycle == CYCLE_COUNT)
            return damaged(error);
        type->cycles[cycle] = true;
    }
    for (size_t i = 0; i < json_array_size(categories); i++) {
        if (add_name(&type->categories, json_array_get(categories, i), error) < 0)
            return -1;
    }
    return 0;
}

int column_types_read(struct column_types *types, const json_t *list, struct error *error)
{
    const bool has_names = json_object_get(json_array_get(list, 0), "name") != NULL;

    if (json_array_size(list) == 0)
        return damaged(error);
    if (column_types_begin(types, json_array_size(list), &(struct name_list){0}, error) < 0)
        return -1;

    for (size_t i = 0; i < types->count; i++) {
        const json_t *given = json_array_get(list, i);

        if (read_column(&types->items[i], given, error) < 0 ||
            (has_names && add_name(&types->names, json_object_get(given, "name"), error) < 0))
            return -1;
    }
    return 0;
}

/* Releases the list. */
static int take_list(struct column_types *types, json_t *list, struct error *error)
{
    const int result = column_types_read(types, list, error);

    json_decref(list);
    return result;
}

int column_types_parse(struct column_types *types, const char *text, struct error *error)
{
    return take_list(types, json_loads(text, 0, NULL), error);
}

int column_types_copy(struct column_types *types, const struct column_types *original,
                      struct error *error)
{
    return take_list(types, column_types_write(original, NULL, 0, true), error);
}
