/* What shards from 'stint pack' say about themselves. */
#include "data/read/scan.h"

#include "base/file.h"
#include "base/h5_text.h"
#include "base/memory.h"
#include "data/shard.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int64_t integer_or(hid_t file, const char *name, int64_t fallback)
{
    struct error ignored;
    int64_t value;

    if (H5Aexists(file, name) <= 0 || h5_get_integer(file, name, &value, &ignored) < 0)
        return fallback;
    return value;
}

static bool attribute_is(hid_t file, const char *name, const char *expected)
{
    struct error ignored;
    char *text = H5Aexists(file, name) > 0 ? h5_get_text(file, name, &ignored) : NULL;
    const bool same = text && strcmp(text, expected) == 0;

    free(text);
    return same;
}

int scan_note_packing(struct scan *scan, struct error *error)
{
    scan->is_packed = attribute_is(scan->file, "format", SHARD_FORMAT);
    if (!scan->is_packed)
        return 0;
    if (integer_or(scan->file, "version", 0) > SHARD_VERSION)
        return error_input(error, "%s was packed by a newer stint; use that one", scan->path);

    if (scan->first_missing < 0 && integer_or(scan->file, "shard", scan->packed) != scan->packed)
        scan->first_missing = scan->packed;
    scan->stated_shards = MAX_OF(scan->stated_shards, integer_or(scan->file, "shards", 0));
    scan->packed++;
    return 0;
}

void scan_note_target(struct scan *scan)
{
    struct catalog_summary *summary = &scan->catalog->summary;

    for (int kind = 0; kind <= TARGET_REAL; kind++) {
        if (attribute_is(scan->file, "target", target_kind_names[kind])) {
            summary->has_stated_target = true;
            summary->stated_target = (enum target_kind)kind;
        }
    }
    if (scan->is_packed && H5Aexists(scan->file, SHARD_TARGET_COLUMN) > 0)
        scan->catalog->target_column =
            h5_get_text(scan->file, SHARD_TARGET_COLUMN, &(struct error){0});
}

void scan_note_pictures(const struct scan *scan)
{
    struct sample_shape *shape = &scan->catalog->summary.facts.shape;
    const int64_t height = integer_or(scan->file, "height", 0);
    const int64_t width = integer_or(scan->file, "width", 0);
    const bool is_sane = height > 0 && width > 0 && height <= SET_MAX_SAMPLE_VALUES / width;
    const bool agrees = scan->catalog->shard_count == 0 ||
                        (height == sample_height(shape) && width == sample_width(shape));
    const int channels = integer_or(scan->file, "channels", 3) == 1 ? 1 : 3;

    sample_set_input(shape, sample_element(shape), is_sane && agrees ? (int)height : 0,
                     is_sane && agrees ? (int)width : 0, MAX_OF(sample_channels(shape), channels));
}

static json_t *read_names(const struct scan *scan, const char *name, const struct array *array,
                          struct error *error)
{
    const hid_t dataset = H5Dopen2(scan->file, name, H5P_DEFAULT);
    json_t *names = array_read_text(array, dataset, 0, array_rows(array), error);

    if (!names)
        error_prepend(error, "%s: %s ", scan->path, name);
    h5_close(dataset);
    return names;
}

/* Shards that were packed together have the same names, so only the first of them is asked. */
static bool follows_its_pack(const struct scan *scan)
{
    return scan->is_packed && integer_or(scan->file, "shard", 0) > 0;
}

int scan_note_classes(const struct scan *scan, struct error *error)
{
    struct catalog *catalog = scan->catalog;
    struct array array;

    if (catalog->summary.has_stated_target)
        catalog->summary.stated_classes =
            MAX_OF(catalog->summary.stated_classes, integer_or(scan->file, "classes", 0));

    if ((catalog->class_names && follows_its_pack(scan)) ||
        (scan->is_packed && !catalog->summary.has_stated_target) ||
        scan->shard.arrays[PART_TARGET].text || !h5_exists(scan->file, "/class_names") ||
        array_describe(&array, scan->file, scan->path, "/class_names", error) < 0 || !array.text ||
        array.rank != 1 || array_rows(&array) > SET_MAX_CLASSES)
        return 0;

    json_t *names = read_names(scan, "/class_names", &array, error);
    if (!names)
        return -1;
    if (!catalog->class_names)
        return catalog_name_classes(catalog, names, error);

    json_t *earlier = json_loads(catalog->class_names, 0, NULL);
    bool same = json_array_size(names) == json_array_size(earlier);

    for (size_t i = 0; same && i < json_array_size(names); i++)
        same = classes_look_alike(json_array_get(names, i), json_array_get(earlier, i));
    json_decref(earlier);
    json_decref(names);
    if (same)
        return 0;
    return error_input(error, "%s names other classes than %s, or has them in another order; %s",
                       scan->path, catalog_path(catalog, catalog->shards),
                       scan->is_packed && scan->packed > 1
                           ? "pack it again with --classes-from"
                           : "give the files of a set the same /class_names, and renumber their "
                             "labels to match");
}

/* `listed` is a JSON array of the columns that `holder` has, or NULL. */
static int check_columns(const struct scan *scan, const json_t *names, const char *listed,
                         const char *holder, struct error *error)
{
    json_t *known = listed ? json_loads(listed, 0, NULL) : NULL;
    int result = 0;

    for (size_t i = 0; result == 0 && i < MIN_OF(json_array_size(known), json_array_size(names));
         i++) {
        if (!classes_look_alike(json_array_get(names, i), json_array_get(known, i)))
            result = error_input(error,
                                 "%s has '%.100s' as column %zu, where %s has '%.100s'; "
                                 "give the tables the same columns in the same order",
                                 scan->path, json_string_value(json_array_get(names, i)), i + 1,
                                 holder, json_string_value(json_array_get(known, i)));
    }
    json_decref(known);
    return result;
}

int scan_note_columns(const struct scan *scan, struct error *error)
{
    struct catalog *catalog = scan->catalog;
    const struct set_schema *schema = catalog->schema;
    struct array array;

    if (!scan->is_packed || strcmp(catalog->summary.facts.input, "/x") != 0 ||
        (catalog->column_names && follows_its_pack(scan)) || !h5_exists(scan->file, "/columns") ||
        array_describe(&array, scan->file, scan->path, "/columns", error) < 0 || !array.text ||
        array.rank != 1 || array_rows(&array) != sample_channels(&catalog->summary.facts.shape))
        return 0;

    json_t *names = read_names(scan, "/columns", &array, error);
    int result = names ? 0 : -1;

    if (result == 0 && schema && !schema->rules)
        result = check_columns(scan, names, schema->column_names, "the training set", error);
    if (result == 0)
        result = check_columns(scan, names, catalog->column_names, "an earlier file", error);
    if (result == 0 && !catalog->column_names && !(catalog->column_names = json_dumps(names, 0)))
        result = error_failure(error, "out of memory for the names of the columns");
    json_decref(names);
    return result;
}

int scan_note_table(const struct scan *scan, struct error *error)
{
    struct catalog *catalog = scan->catalog;
    const struct sample_shape *shape = &catalog->summary.facts.shape;
    char *table = NULL;

    if (scan->is_packed && h5_exists(scan->file, SHARD_TABLE) &&
        h5_read_texts(scan->file, SHARD_TABLE, &table, 1, error) < 0) {
        free(table);
        return -1;
    }

    if (catalog->shard_count == 0) {
        catalog->table = table;
        if (!table || (sample_height(shape) == 1 && sample_width(shape) == 1))
            return 0;
        return error_input(error,
                           "%s is a table with text, dates or missing values, whose rows cannot be "
                           "reshaped; remove %s.shape",
                           scan->path, catalog->options.key);
    }

    const bool is_alike =
        table && catalog->table ? strcmp(table, catalog->table) == 0 : table == catalog->table;
    free(table);
    if (is_alike)
        return 0;
    return error_input(error,
                       "%s and %s were packed apart, and differ in their categories or missing "
                       "values; join the tables, and pack them as one",
                       catalog_path(catalog, catalog->shards), scan->path);
}

int scan_check_whole(const struct scan *scan, struct error *error)
{
    const struct set_options *options = &scan->catalog->options;
    const bool must_be_whole = scan->stated_shards > 0 && file_is_folder(options->path);

    if (must_be_whole && scan->packed < scan->stated_shards)
        return error_input(error,
                           "%s has %" PRId64 " of its %" PRId64 " shards: shard-%05" PRId64
                           ".h5 is missing; copy or pack it again",
                           options->path, scan->packed, scan->stated_shards,
                           scan->first_missing < 0 ? scan->packed : scan->first_missing);
    if (must_be_whole && scan->packed > scan->stated_shards)
        return error_input(error,
                           "%s has %" PRId64 " shards, but was packed as %" PRId64
                           "; remove the strays, or name them all with a glob",
                           options->path, scan->packed, scan->stated_shards);
    if (scan->catalog->shard_count == 0)
        return error_input(error, "%s has no samples; check %s.path", options->path, options->key);
    return 0;
}
