#include "data/frame/pandas.h"

#include "base/file.h"
#include "base/memory.h"
#include "data/pack/rows.h"

#include <stdlib.h>
#include <string.h>

struct layout {
    struct sheet *sheet;
    const char *group;
    struct name_list order;  /* the frame's columns */
    struct name_list stored; /* one for each of the sheet's */
    struct name_list levels; /* of a MultiIndex, which the table format keeps among the columns */
};

/* An attribute of fixed length, as PyTables writes text and pickles; or NULL. The caller frees it.
 */
static char *read_attribute(hid_t file, const char *object, const char *prefix, const char *name,
                            size_t *size)
{
    struct error ignored;
    struct path whole;

    if (path_format(&whole, &ignored, "%s%s", prefix, name) < 0)
        return NULL;

    const hid_t attribute = H5Aopen_by_name(file, object, whole.text, H5P_DEFAULT, H5P_DEFAULT);
    const hid_t type = H5Aget_type(attribute);
    const bool is_text = H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0;

    *size = is_text ? H5Aget_storage_size(attribute) : 0;
    char *text = *size > 0 ? memory_allocate(*size + 1, 1, &ignored) : NULL;
    if (text && H5Aread(attribute, type, text) < 0)
        text[0] = '\0';
    h5_close(type);
    h5_close(attribute);
    return text;
}

/* The start of a text, or "". */
static struct phrase read_word(hid_t file, const char *object, const char *prefix, const char *name)
{
    size_t size;
    char *text = read_attribute(file, object, prefix, name, &size);
    struct phrase word;

    snprintf(word.text, sizeof word.text, "%s", text ? text : "");
    free(text);
    return word;
}

bool pandas_is_frame(hid_t file, const char *name)
{
    return text_starts_with(read_word(file, name, "", "pandas_type").text, "frame");
}

bool pandas_is_part(hid_t file, const char *name)
{
    return strstr(name, "/_i_") ||
           H5Aexists_by_name(file, path_folder(name).text, "pandas_type", H5P_DEFAULT) > 0;
}

static const struct pickle_value *unpickle(struct sheet *sheet, void *bytes, size_t size,
                                           struct error *error)
{
    FILE *stream = bytes && size > 0 ? fmemopen(bytes, size, "r") : NULL;

    if (!stream) {
        (void)sheet_damaged(error);
        return NULL;
    }

    /* Each operation takes a byte at least, so the file's size bounds them. */
    sheet->pickles.more_operations += size;
    const struct pickle_value *value = pickle_read(&sheet->pickles, stream, error);
    fclose(stream);
    return value;
}

static const struct pickle_value *read_pickled(struct sheet *sheet, const char *object,
                                               const char *prefix, const char *name,
                                               struct error *error)
{
    size_t size = 0;
    char *bytes = read_attribute(sheet->file, object, prefix, name, &size);
    const struct pickle_value *value = unpickle(sheet, bytes, size, error);

    free(bytes);
    return value;
}

static int add_names(struct name_list *names, const struct pickle_value *list, struct error *error)
{
    struct phrase room;

    for (size_t i = 0; list && i < list->count; i++) {
        const char *name = sheet_object_text(list->items[i], &room);

        if (!name || !name_is_utf8(name))
            return error_input(error, "has columns with several levels, or whose names are neither "
                                      "text nor numbers; give each column one plain name");
        if (names_add_normalized(names, name, error) < 0)
            return -1;
    }
    return list ? 0 : -1;
}

/* A NumPy array of objects is one pickle, whose state ends with a list of them in C's order. */
static const struct pickle_value *read_objects(struct sheet *sheet, const char *name,
                                               struct error *error)
{
    const hid_t type = H5Tvlen_create(H5T_NATIVE_UINT8);
    hvl_t pickle = {0};
    const struct pickle_value *array = h5_read(sheet->file, name, type, 1, &pickle, error) == 0
                                           ? unpickle(sheet, pickle.p, pickle.len, error)
                                           : NULL;

    H5free_memory(pickle.p);
    h5_close(type);
    return array ? pickle_item(array->state, 4) : NULL;
}

static bool holds_objects(hid_t file, const char *name)
{
    return strcmp(read_word(file, name, "", "PSEUDOATOM").text, "object") == 0;
}

/* Adds the cells of a dataset's last column. */
static int read_list(struct sheet *sheet, const char *name, struct name_list *texts,
                     struct error *error)
{
    struct sheet list = {.file = sheet->file, .rows = -1};

    if (holds_objects(sheet->file, name))
        return add_names(texts, read_objects(sheet, name, error), error);

    int result = sheet_add_dataset(&list, name, error);
    if (result == 0 && (list.count == 0 || list.rows > ROWS_MAX_CELLS))
        result = sheet_damaged(error);
    for (int64_t row = 0; result == 0 && row < list.rows; row++) {
        const char *cell = sheet_cell(&list, list.count - 1, row, error);

        result = cell ? names_add_normalized(texts, cell, error) : -1;
    }
    sheet_clear(&list);
    return result;
}

/* For a type such as datetime64[us]. Older frames have only nanoseconds, and do not say so. */
static void note_time(struct sheet_column *column, const char *type)
{
    column->is_date = text_starts_with(type, "datetime64");
    if (column->is_date || text_starts_with(type, "timedelta64"))
        column->ticks_in_second = strstr(type, "[s")    ? 1
                                  : strstr(type, "[ms") ? 1e3
                                  : strstr(type, "[us") ? 1e6
                                                        : 1e9;
}

static int add_fixed_block(struct layout *layout, int64_t block, struct error *error)
{
    struct sheet *sheet = layout->sheet;
    const size_t first = sheet->count;
    struct path items;
    struct path values;

    if (path_format(&items, error, "%s/block%lld_items", layout->group, (long long)block) < 0 ||
        path_format(&values, error, "%s/block%lld_values", layout->group, (long long)block) < 0 ||
        read_list(sheet, items.text, &layout->stored, error) < 0)
        return -1;

    /* An empty array has one value in the file, and its true shape in an attribute. */
    if (H5Aexists_by_name(sheet->file, values.text, "shape", H5P_DEFAULT) > 0)
        return error_input(error, "has no rows");

    if (holds_objects(sheet->file, values.text)) {
        const struct pickle_value *list = read_objects(sheet, values.text, error);

        return list ? sheet_add_objects(sheet, list, layout->stored.count - first, error) : -1;
    }
    if (sheet_add_dataset(sheet, values.text, error) < 0)
        return -1;

    const struct phrase type = read_word(sheet->file, values.text, "", "value_type");
    for (size_t i = first; i < sheet->count; i++)
        note_time(&sheet->columns[i], type.text);
    return sheet->count == layout->stored.count ? 0 : sheet_damaged(error);
}

static int read_fixed(struct layout *layout, struct error *error)
{
    struct sheet *sheet = layout->sheet;
    const hid_t group = H5Gopen2(sheet->file, layout->group, H5P_DEFAULT);
    int64_t blocks = 0;
    int result = h5_get_integer(group, "nblocks", &blocks, error) < 0 ? sheet_damaged(error) : 0;
    struct path axis;

    if (result == 0 && !h5_exists(group, "axis0"))
        result = error_input(error, "has columns with several levels; give each one plain name");
    h5_close(group);

    if (result < 0 || path_format(&axis, error, "%s/axis0", layout->group) < 0 ||
        read_list(sheet, axis.text, &layout->order, error) < 0)
        return -1;
    for (int64_t block = 0; result == 0 && block < blocks; block++)
        result = add_fixed_block(layout, block, error);
    return result;
}

static int describe_field(const struct layout *layout, const char *table, const char *field,
                          struct sheet_column *column, struct error *error)
{
    const hid_t file = layout->sheet->file;
    struct phrase missing = read_word(file, table, field, "_nan_rep");
    struct path categories;

    note_time(column, read_word(file, table, field, "_dtype").text);
    column->is_coded = strcmp(read_word(file, table, field, "_meta").text, "category") == 0;
    if (column->is_coded) {
        if (path_format(&categories, error, "%s/meta/%s/meta/table", layout->group, field) < 0)
            return -1;
        return h5_exists(file, categories.text)
                   ? read_list(layout->sheet, categories.text, &column->texts, error)
                   : 0;
    }

    if (!missing.text[0])
        missing = read_word(file, layout->group, "", "nan_rep");
    return names_add(&column->texts, missing.text, error);
}

/* A field of the records is one column, or an array of several. */
static int add_field(struct layout *layout, const char *table, const char *field,
                     struct error *error)
{
    struct sheet *sheet = layout->sheet;
    const size_t first = layout->stored.count;

    if (add_names(&layout->stored, read_pickled(sheet, table, field, "_kind", error), error) < 0)
        return -1;
    if (layout->stored.count > sheet->count)
        return sheet_damaged(error);

    for (size_t i = first; i < layout->stored.count; i++) {
        if (!text_starts_with(sheet->names.items[i], field))
            return sheet_damaged(error);
        if (describe_field(layout, table, field, &sheet->columns[i], error) < 0)
            return -1;
    }
    return 0;
}

static int read_table(struct layout *layout, struct error *error)
{
    struct sheet *sheet = layout->sheet;
    const struct pickle_value *axes =
        read_pickled(sheet, layout->group, "", "non_index_axes", error);
    struct name_list fields = {0};
    struct path table;

    if (!axes || add_names(&layout->order, pickle_item(pickle_item(axes, 0), 1), error) < 0 ||
        path_format(&table, error, "%s/table", layout->group) < 0 ||
        sheet_add_dataset(sheet, table.text, error) < 0)
        return -1;
    if (read_word(sheet->file, layout->group, "", "levels").text[0] &&
        add_names(&layout->levels, read_pickled(sheet, layout->group, "", "levels", error), error) <
            0)
        return -1;

    /* The first field is the index. No column can have a name that is not UTF-8. */
    int result = names_add(&layout->stored, "\xff", error);
    if (result == 0)
        result =
            add_names(&fields, read_pickled(sheet, layout->group, "", "values_cols", error), error);
    for (size_t i = 0; result == 0 && i < fields.count; i++)
        result = add_field(layout, table.text, fields.items[i], error);
    names_clear(&fields);
    return result;
}

static int arrange(struct layout *layout, struct error *error)
{
    size_t *places = memory_allocate(layout->order.count, sizeof *places, error);
    struct name_list names = {0};
    int result = places ? 0 : -1;

    for (size_t i = 0; result == 0 && i < layout->order.count; i++) {
        const char *name = layout->order.items[i];
        const int64_t place = names_find(&layout->stored, name);

        if (names_find(&layout->levels, name) >= 0)
            continue;
        places[names.count] = (size_t)place;
        if (place < 0 || (size_t)place >= layout->sheet->count || !name_is_utf8(name))
            result = sheet_damaged(error);
        else if (names_find(&names, name) >= 0)
            result = error_input(error, "has two columns named '%.60s'; rename one", name);
        else
            result = names_add(&names, name, error);
    }
    if (result == 0)
        result = sheet_arrange(layout->sheet, places, &names, error);
    names_clear(&names);
    free(places);
    return result;
}

int pandas_lay_out(struct sheet *sheet, const char *group, struct error *error)
{
    const bool is_fixed =
        strcmp(read_word(sheet->file, group, "", "pandas_type").text, "frame") == 0;
    struct layout layout = {sheet, group};
    int result = is_fixed ? read_fixed(&layout, error) : read_table(&layout, error);

    if (result == 0)
        result = arrange(&layout, error);
    names_clear(&layout.order);
    names_clear(&layout.stored);
    names_clear(&layout.levels);
    return result;
}
