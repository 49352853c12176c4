#include "data/read/table_columns.h"

bool table_columns_are_known(const struct catalog *catalog)
{
    return catalog->table || catalog->column_names;
}

static bool has_rows_of_floats(const struct catalog *catalog)
{
    const struct sample_shape *shape = &catalog->summary.facts.shape;

    return !catalog->summary.facts.encoded && sample_element(shape) == ELEMENT_F32 &&
           sample_height(shape) == 1 && sample_width(shape) == 1;
}

int table_columns_describe(const struct catalog *catalog, struct column_types *stored,
                           struct error *error)
{
    const size_t count = (size_t)sample_channels(&catalog->summary.facts.shape);
    json_t *list = classes_parse(catalog->table ? NULL : catalog->column_names);
    struct name_list names = {0};
    int result = 0;

    for (size_t i = 0; result == 0 && i < json_array_size(list); i++)
        result = names_add(&names, json_string_value(json_array_get(list, i)), error);
    if (result == 0)
        result = catalog->table ? column_types_parse(stored, catalog->table, error)
                                : column_types_begin(stored, count, &names, error);
    if (result == 0 && (stored->count != count || !has_rows_of_floats(catalog)))
        result = error_input(error, "its columns are not those that it describes; pack it again");
    if (result < 0)
        error_prepend(error, "%s: ", catalog->options.path);
    names_clear(&names);
    json_decref(list);
    return result;
}

int table_columns_follow(struct catalog *catalog, struct column_types *rules, struct error *error)
{
    struct set_facts *facts = &catalog->summary.facts;
    struct column_types stored = {0};

    if (!rules && catalog->table)
        return error_input(error,
                           "%s has text, dates or missing values, but the run has no rules for "
                           "them; give it plain numbers, or train on a table with a header",
                           catalog->options.path);

    /* Samples of another shape are refused by that. */
    if (!rules || !has_rows_of_floats(catalog) ||
        (!table_columns_are_known(catalog) && column_types_are_plain(rules)))
        return 0;

    if (table_columns_describe(catalog, &stored, error) == 0)
        catalog->encoder = encoder_create(rules, &stored, catalog->options.path, error);
    column_types_clear(&stored);
    if (!catalog->encoder)
        return -1;

    const size_t features = encoder_count_features(rules);
    if (features > SET_MAX_SAMPLE_VALUES)
        return error_input(error, "%s has too many categories; leave some columns out",
                           catalog->options.path);
    if (encoder_is_idle(catalog->encoder)) {
        encoder_destroy(catalog->encoder);
        catalog->encoder = NULL;
    }
    sample_set_input(&facts->shape, ELEMENT_F32, 1, 1, (int)features);
    facts->input_bytes = facts->samples * (int64_t)sample_input_bytes(&facts->shape);
    return 0;
}
