/* Makes a catalog from a set's files, and checks that they belong together. */
#include "data/read/scan.h"

#include "base/memory.h"
#include "base/text.h"
#include "cluster/watchdog.h"
#include "data/read/choose.h"
#include "data/read/conventions.h"
#include "data/read/linked.h"

#include <inttypes.h>
#include <string.h>

static bool is_matlab(const struct scan *scan)
{
    const char *name = catalog_dataset(scan->catalog, PART_INPUT);

    return H5Aexists_by_name(scan->file, name, "MATLAB_class", H5P_DEFAULT) > 0;
}

/* Samples run along the first axis. Only targets may also be one long row, and only MATLAB's tables
 * may lie either way; there a sample is a row, so the last axis in the file, if that fits. */
static bool find_row_axes(struct array *input, struct array *target, bool matlab)
{
    const bool may_turn_input = matlab && input->rank == 2;
    const bool may_turn_target = target->rank == 2 && (matlab || target->extents[0] == 1);

    for (int attempt = 0; attempt < 8; attempt++) {
        const bool turn_input = (attempt >> 1 & 1) != matlab;
        const bool turn_target = (attempt & 1) != matlab;

        input->row_axis = turn_input && may_turn_input;
        target->row_axis = turn_target && may_turn_target;
        /* Two axes of length 1 agree by chance, so they come last. */
        if (array_rows(input) == array_rows(target) &&
            (array_rows(input) != 1 || !matlab || attempt >= 4))
            return true;
    }
    return false;
}

/* With no targets to go by, a table of MATLAB's lies the way that gives it the model's columns. */
static void count_inputs(struct scan *scan)
{
    const struct catalog *catalog = scan->catalog;
    struct array *input = &scan->shard.arrays[PART_INPUT];

    if (catalog->summary.facts.encoded) {
        scan->shard.samples = MAX_OF(array_rows(&scan->shard.arrays[PART_OFFSETS]) - 1, 0);
        return;
    }

    const struct sample_shape *shape = &catalog->schema->facts.shape;
    const int64_t values =
        (int64_t)sample_height(shape) * sample_width(shape) * sample_channels(shape);

    input->row_axis = is_matlab(scan) && input->rank == 2 && input->extents[0] == values;
    scan->shard.samples = array_rows(input);
}

static int count_samples(struct scan *scan, struct error *error)
{
    const struct catalog *catalog = scan->catalog;
    struct array *input = &scan->shard.arrays[PART_INPUT];
    struct array *target = &scan->shard.arrays[PART_TARGET];
    int64_t inputs;

    if (catalog->summary.facts.encoded) {
        inputs = array_rows(&scan->shard.arrays[PART_OFFSETS]) - 1;
    } else {
        /* A later file may be square by chance, so it first tries the first one's way. */
        input->row_axis = catalog->shard_count > 0 && input->rank == 2 &&
                          catalog->shards[0].arrays[PART_INPUT].row_axis;
        target->row_axis = catalog->shard_count > 0 && target->rank == 2 &&
                           catalog->shards[0].arrays[PART_TARGET].row_axis;
        if ((catalog->shard_count == 0 || array_rows(input) != array_rows(target)) &&
            !find_row_axes(input, target, is_matlab(scan)))
            input->row_axis = target->row_axis = 0;
        inputs = array_rows(input);
    }

    scan->shard.samples = array_rows(target);
    if (inputs == scan->shard.samples)
        return 0;

    error_describe(error, STINT_BAD_INPUT,
                   "%s: %s has %" PRId64 " samples, but %s has %" PRId64
                   "; check %s.input and %s.target",
                   scan->path, catalog_dataset(catalog, PART_INPUT), inputs,
                   catalog_dataset(catalog, PART_TARGET), scan->shard.samples, catalog->options.key,
                   catalog->options.key);
    choose_list_datasets(scan->file, error);
    return -1;
}

int scan_examine(struct scan *scan, struct array *array, hid_t dataset, const char *name,
                 struct error *error)
{
    struct catalog *catalog = scan->catalog;

    if (!array->text &&
        conventions_read(&array->format, dataset, catalog->options.conventions, error) < 0) {
        error_prepend(error, "%s: %s ", scan->path, name);
        return -1;
    }

    const int listed = array->elsewhere ? linked_list_files(dataset, &scan->linked, error) : 1;
    catalog->summary.has_unknown_files |= listed == 0;
    return MIN_OF(listed, 0);
}

int scan_describe(struct scan *scan, enum part part, struct error *error)
{
    struct array *array = &scan->shard.arrays[part];
    const char *name = catalog_dataset(scan->catalog, part);

    if (array_describe(array, scan->file, scan->path, name, error) < 0)
        return -1;
    if (part == PART_OFFSETS)
        return 0;

    scan->datasets[part] = H5Dopen2(scan->file, name, H5P_DEFAULT);
    return scan_examine(scan, array, scan->datasets[part], name, error);
}

static int describe_arrays(struct scan *scan, struct error *error)
{
    const struct catalog *catalog = scan->catalog;
    const bool encoded = catalog->summary.facts.encoded;
    struct array *arrays = scan->shard.arrays;

    for (int part = 0; part < (encoded ? PART_COUNT : PART_OFFSETS); part++) {
        const char *name = catalog_dataset(catalog, (enum part)part);

        if (part == PART_TARGET && catalog->options.no_targets)
            continue;
        if (scan_describe(scan, (enum part)part, error) < 0)
            return -1;
        if (arrays[part].text && part != PART_TARGET)
            return error_input(error, "%s: %s holds text, not numbers; check %s.input", scan->path,
                               name, catalog->options.key);
    }

    if (encoded && (arrays[PART_INPUT].rank != 1 || arrays[PART_OFFSETS].rank != 1 ||
                    !number_is_plain(&arrays[PART_INPUT].format, NUMBER_U8)))
        return error_input(error, "%s: /encoded and /offsets must be lists of bytes and of places",
                           scan->path);
    if (!catalog->options.no_targets)
        return count_samples(scan, error);

    count_inputs(scan);
    return 0;
}

static enum element element_of(const struct shard *shard)
{
    return number_is_plain(&shard->arrays[PART_INPUT].format, NUMBER_U8) ? ELEMENT_U8 : ELEMENT_F32;
}

/* What is not said of a validation set is as for the training set, if that is stored alike. */
static int adopt_layout(struct scan *scan, struct error *error)
{
    struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_schema *training = scan->catalog->schema;
    struct set_options options = scan->catalog->options;

    summary->matlab = is_matlab(scan);
    summary->row_shape = row_shape_of(&scan->shard.arrays[PART_INPUT], summary->matlab);

    if (training && row_shape_equals(&summary->row_shape, &training->row_shape)) {
        if (options.channels == CHANNELS_AUTO && options.shape_rank != 1 && options.shape_rank != 2)
            options.channels = training->options.channels;
        if (options.shape_rank == 0) {
            options.shape = training->options.shape;
            options.shape_rank = training->options.shape_rank;
        }
    }
    if (scan->is_packed && options.channels == CHANNELS_AUTO && options.shape_rank == 0 &&
        summary->row_shape.rank == 3)
        options.channels = CHANNELS_LAST;

    if (row_layout_make(&summary->layout, &summary->row_shape, summary->matlab, &options, error) <
        0) {
        error_prepend(error, "%s: %s ", scan->path, summary->facts.input);
        return -1;
    }
    sample_set_input(&summary->facts.shape, element_of(&scan->shard),
                     (int)summary->layout.extents[0], (int)summary->layout.extents[1],
                     (int)summary->layout.extents[2]);
    summary->facts.channels = summary->layout.channels;
    return options.not_strict ? 0 : scan_check_shape(scan, error);
}

static int adopt_targets(struct scan *scan, struct error *error)
{
    struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_options *options = &scan->catalog->options;
    const struct array *target = &scan->shard.arrays[PART_TARGET];
    const struct row_shape target_shape = row_shape_of(target, false);
    bool is_list = target_shape.rank == 0;

    summary->target_values = array_row_values(target);
    for (int axis = 0; axis < target_shape.rank; axis++)
        is_list |= target_shape.extents[axis] == summary->target_values;

    if (!is_list || summary->target_values < 1 ||
        summary->target_values > (target->text ? 1 : SET_MAX_CLASSES))
        return error_input(error,
                           "%s: %s has %s values for each sample, but a target is one label or a "
                           "list of up to %d numbers; check %s.target or, for masks and fields, "
                           "name the inputs' axes in data.train.axes, such as NHW",
                           scan->path, summary->facts.target, row_shape_text(&target_shape).text,
                           SET_MAX_CLASSES, options->key);

    if (strcmp(summary->facts.target, "/y") == 0)
        scan_note_target(scan);
    return 0;
}

/* The first shard sets the shape. */
static int adopt(struct scan *scan, struct error *error)
{
    struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_options *options = &scan->catalog->options;

    summary->facts.shape.fields[FIELD_INPUT].element = element_of(&scan->shard);
    if (!options->no_targets && adopt_targets(scan, error) < 0)
        return -1;
    if (!summary->facts.encoded)
        return adopt_layout(scan, error);
    if (options->shape_rank > 0 || options->channels != CHANNELS_AUTO)
        return error_input(error, "%s holds encoded images; remove %s.shape and %s.channels",
                           scan->path, options->key, options->key);
    return 0;
}

static int check_match(const struct scan *scan, struct error *error)
{
    const struct catalog *catalog = scan->catalog;
    const struct catalog_summary *summary = &catalog->summary;
    const struct array *target = &scan->shard.arrays[PART_TARGET];
    const struct row_shape row = row_shape_of(&scan->shard.arrays[PART_INPUT], is_matlab(scan));
    const bool is_u8 = element_of(&scan->shard) == ELEMENT_U8;

    if (!row_shape_equals(&row, &summary->row_shape))
        error_describe(error, STINT_BAD_INPUT, "%s has samples of %s, but they are %s",
                       summary->facts.input, row_shape_text(&row).text,
                       row_shape_text(&summary->row_shape).text);
    else if (element_of(&scan->shard) != sample_element(&summary->facts.shape))
        error_describe(error, STINT_BAD_INPUT, "%s is %suint8, but it is%s", summary->facts.input,
                       is_u8 ? "" : "not ", is_u8 ? " not" : "");
    else if (is_matlab(scan) != summary->matlab)
        error_describe(error, STINT_BAD_INPUT, "%s has its axes in another order than",
                       summary->facts.input);
    else if (!catalog->options.no_targets &&
             (array_row_values(target) != summary->target_values ||
              target->text != catalog->shards[0].arrays[PART_TARGET].text))
        error_describe(error, STINT_BAD_INPUT, "%s has another shape or kind than",
                       summary->facts.target);
    else
        return 0;

    error_prepend(error, "%s: ", scan->path);
    error_append(error, " in %s; the files of a set must be alike, so check %s.path",
                 catalog_path(catalog, catalog->shards), catalog->options.key);
    return -1;
}

/* Gives where it begins in the catalog's `paths`. */
static int append_path(struct scan *scan, const char *path, size_t *start, struct error *error)
{
    struct catalog *catalog = scan->catalog;
    const size_t bytes = strlen(path) + 1;

    if (memory_reserve(&catalog->paths, &scan->path_capacity, catalog->path_bytes + bytes, 1,
                       error) < 0)
        return -1;

    *start = catalog->path_bytes;
    memcpy(catalog->paths + catalog->path_bytes, path, bytes);
    catalog->path_bytes += bytes;
    return 0;
}

static int append_linked(struct scan *scan, struct error *error)
{
    struct catalog *catalog = scan->catalog;

    catalog->linked = memory_allocate(scan->linked.count, sizeof *catalog->linked, error);
    for (size_t i = 0; catalog->linked && i < scan->linked.count; i++) {
        struct linked_file *linked = &catalog->linked[catalog->linked_count++];

        if (file_stamp_take(&linked->stamp, scan->linked.items[i], error) < 0 ||
            append_path(scan, scan->linked.items[i], &linked->path, error) < 0)
            return -1;
    }
    return catalog->linked ? 0 : -1;
}

int scan_append_shard(struct scan *scan, struct error *error)
{
    struct catalog *catalog = scan->catalog;
    struct set_facts *facts = &catalog->summary.facts;
    const double input_bytes =
        facts->encoded ? (double)array_rows(&scan->shard.arrays[PART_INPUT])
                       : (double)scan->shard.samples * (double)sample_input_bytes(&facts->shape);

    if ((double)facts->input_bytes + input_bytes > 0x1p60 ||
        (double)(facts->samples + scan->shard.samples) > 0x1p40)
        return error_input(error, "%s: the set is past the limit of 2^40 samples or 2^60 bytes",
                           scan->path);
    if (memory_reserve(&catalog->shards, &scan->shard_capacity, catalog->shard_count + 1,
                       sizeof *catalog->shards, error) < 0 ||
        append_path(scan, scan->path, &scan->shard.path, error) < 0)
        return -1;

    scan->shard.first = facts->samples;
    catalog->shards[catalog->shard_count++] = scan->shard;

    facts->samples += scan->shard.samples;
    facts->input_bytes += (int64_t)input_bytes;
    return 0;
}

/* The training set's names are no guide in its own files, where they lead to its own samples. */
static const struct set_facts *guide(const struct scan *scan)
{
    const struct set_schema *training = scan->catalog->schema;

    if (!training || (training->first_file && strcmp(scan->path, training->first_file) == 0))
        return NULL;
    return &training->facts;
}

static int scan_rows(struct scan *scan, void *context, struct error *error)
{
    struct catalog *catalog = scan->catalog;
    struct set_facts *facts = &catalog->summary.facts;

    (void)context;
    if (facts->files == 1 &&
        choose_datasets(facts, scan->file, scan->path, &catalog->options, guide(scan), error) < 0)
        return -1;
    if (scan_note_packing(scan, error) < 0 || describe_arrays(scan, error) < 0)
        return -1;
    if (scan->shard.samples == 0)
        return 0;

    if ((catalog->shard_count == 0 ? adopt(scan, error) : check_match(scan, error)) < 0 ||
        (!catalog->options.not_strict &&
         (scan_check_unwritten(scan, error) < 0 || scan_check_counter(scan, error) < 0)) ||
        scan_note_columns(scan, error) < 0 || scan_note_table(scan, error) < 0 ||
        (!catalog->options.no_targets && scan_note_classes(scan, error) < 0))
        return -1;
    if (facts->encoded)
        scan_note_pictures(scan);
    return scan_append_shard(scan, error);
}

static bool needs_packing(const char *path)
{
    static const char *const endings[] = {".csv", ".tsv",   ".npy",     ".txt",
                                          ".bin", "-ubyte", "-ubyte.gz"};

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (text_ends_with(path, endings[i]))
            return true;
    }
    return false;
}

static int scan_file(struct scan *scan, const char *path, scan_visitor *visit, void *context,
                     struct error *error)
{
    scan->path = path;
    scan->shard = (struct shard){0};
    scan->datasets[PART_INPUT] = scan->datasets[PART_TARGET] = -1;
    if (file_stamp_take(&scan->shard.stamp, path, error) < 0)
        return -1;

    scan->catalog->summary.facts.files++;
    scan->catalog->summary.facts.file_bytes += scan->shard.stamp.bytes;

    h5_lock();
    scan->file = h5_open(path, error);
    const int result = scan->file < 0 ? -1 : visit(scan, context, error);

    watchdog_progress();
    if (scan->file < 0 && needs_packing(path))
        error_append(error, "; make shards of it with 'stint pack'%s, and name their folder",
                     scan->catalog->options.context > 0 || text_ends_with(path, ".txt") ||
                             text_ends_with(path, ".bin")
                         ? " (with --tokens characters for a language model's text, or --tokens "
                           "uint16 or uint32 for its ids)"
                         : "");
    if (scan->file < 0 && (text_ends_with(path, ".csv") || text_ends_with(path, ".tsv")))
        error_append(error, "; or to read one table in place, name its column in %s.target",
                     scan->catalog->options.key);
    h5_close(scan->datasets[PART_INPUT]);
    h5_close(scan->datasets[PART_TARGET]);
    h5_close(scan->file);
    h5_unlock();
    return result;
}

int scan_files(struct catalog *catalog, scan_visitor *visit, void *context, struct error *error)
{
    struct scan scan = {.catalog = catalog, .first_missing = -1};
    struct listing listing;
    int result = listing_make(&listing, catalog->options.path, catalog->options.key, error);

    if (result == 0 && !catalog->options.not_strict)
        result = scan_check_roles(&listing, &catalog->options, error);
    for (size_t i = 0; i < listing.count && result == 0; i++)
        result = scan_file(&scan, listing.paths[i], visit, context, error);
    if (result == 0)
        result = append_linked(&scan, error);
    names_clear(&scan.linked);
    listing_release(&listing);

    if (result < 0 || scan_check_whole(&scan, error) < 0)
        return -1;
    return catalog_reopen(catalog, error);
}

int catalog_scan(struct catalog *catalog, struct error *error)
{
    return scan_files(catalog, scan_rows, NULL, error);
}
