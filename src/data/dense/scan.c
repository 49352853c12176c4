#include "data/dense/scan.h"

#include "cluster/watchdog.h"
#include "data/dense/dimensions.h"
#include "data/dense/fit.h"
#include "data/dense/pattern.h"
#include "data/dense/series.h"
#include "data/read/choose.h"

#include <inttypes.h>
#include <stdlib.h>

struct dense_scan {
    struct dense_index *index;
    struct dense_choice choice;
    size_t block_capacity;
    size_t array_capacity;
    size_t text_capacity;
};

static int keep_text(struct dense_scan *own, const char *text, size_t length, size_t *start,
                     struct error *error)
{
    struct dense_index *index = own->index;

    if (memory_reserve(&index->text, &own->text_capacity, index->text_bytes + length + 1, 1,
                       error) < 0)
        return -1;

    *start = index->text_bytes;
    *(char *)mempcpy(index->text + index->text_bytes, text, length) = '\0';
    index->text_bytes += length + 1;
    return 0;
}

static int add_array(struct dense_scan *own, struct scan *scan, enum data_side side,
                     const char *name, struct error *error)
{
    struct dense_index *index = own->index;
    const char *key = side == DATA_INPUTS ? "input" : "target";
    struct dense_array entry = {0};

    if (H5Lexists(scan->file, name, H5P_DEFAULT) <= 0) {
        error_describe(error, STINT_BAD_INPUT, "%s has no dataset %s; check %s.%s", scan->path,
                       name, index->catalog.options.key, key);
        choose_list_datasets(scan->file, error);
        return -1;
    }
    if (array_describe_any(&entry.array, scan->file, scan->path, name, error) < 0)
        return -1;
    if (entry.array.text)
        return error_input(error, "%s: %s holds text, not numbers; check %s.%s", scan->path, name,
                           index->catalog.options.key, key);

    const hid_t dataset = H5Dopen2(scan->file, name, H5P_DEFAULT);
    const int result = scan_examine(scan, &entry.array, dataset, name, error);

    h5_close(dataset);
    if (result < 0 || keep_text(own, name, strlen(name), &entry.name, error) < 0 ||
        memory_reserve(&index->arrays, &own->array_capacity, index->array_count + 1, sizeof entry,
                       error) < 0)
        return -1;

    array_prepare_for_boxes(&entry.array);
    index->arrays[index->array_count++] = entry;
    return 0;
}

/* A writer may leave out the parts of a mask that are 0, but not all samples or steps of an input.
 */
static int check_written(const struct dense_index *index, const struct scan *scan,
                         const struct dense_array *entry, enum data_side side, struct error *error)
{
    const char *name = index->text + entry->name;
    const hid_t dataset = H5Dopen2(scan->file, name, H5P_DEFAULT);
    struct array array = entry->array;
    int result = 0;

    for (enum axis axis = AXIS_N; axis <= AXIS_T && result == 0; axis++) {
        const int stored = axes_find(&entry->axes, axis);

        array.row_axis = MAX_OF(stored, 0);
        const struct gap gap = unwritten_find_gap(&array, dataset);
        const bool is_all = gap.end - gap.first == array_rows(&array);

        if (gap.end == gap.first ||
            (!is_all &&
             (stored < 0 || (side == DATA_TARGETS && number_is_whole(array.format.type)))))
            continue;
        result = error_input(error, "%s: %s was never written", scan->path, name);
        if (!is_all)
            error_append(error, " from %" PRId64 " to %" PRId64 " along %c", gap.first, gap.end - 1,
                         axis == AXIS_N ? 'N' : 'T');
        error_append(error, "; finish or shorten the file, or set data.strict=false to take it as "
                            "it reads");
    }
    h5_close(dataset);
    return result;
}

/* Adds to what is known of the whole set, and of the file. */
static int note_arrays(struct dense_index *index, struct scan *scan,
                       const struct dense_block *block, struct error *error)
{
    struct dense_form *form = &index->form;
    struct array *of_file = &scan->shard.arrays[PART_INPUT];

    for (size_t i = block->arrays; i < index->array_count; i++) {
        struct dense_array *entry = &index->arrays[i];
        const struct number_format *format = &entry->array.format;
        const bool is_input = i - block->arrays < (size_t)form->arrays[DATA_INPUTS];

        if (!index->catalog.options.not_strict && !form->is_packed &&
            check_written(index, scan, entry, is_input ? DATA_INPUTS : DATA_TARGETS, error) < 0)
            return -1;

        entry->first_chunk = form->chunks;
        for (size_t earlier = block->arrays; earlier < i; earlier++) {
            if (strcmp(index->text + index->arrays[earlier].name, index->text + entry->name) == 0)
                entry->first_chunk = index->arrays[earlier].first_chunk;
        }
        if (entry->first_chunk == form->chunks) {
            form->chunks += MAX_OF(array_chunks(&entry->array), 1);
            form->values +=
                (double)array_rows(&entry->array) * (double)array_row_values(&entry->array);
        }

        form->has_bytes &= !is_input || (format->type == NUMBER_U8 && !format->packed);
        form->has_whole_targets &= is_input || (number_is_whole(format->type) && !format->packed);
        of_file->route = MAX_OF(of_file->route, entry->array.route);
        of_file->elsewhere |= entry->array.elsewhere;
    }
    return 0;
}

static int check_alike(const struct dense_index *index, const struct dense_form *form,
                       const struct dense_block *block, struct error *error)
{
    for (enum data_side side = DATA_INPUTS; side < DATA_SIDES; side++) {
        const char *name = form->arrays[side] > 0
                               ? index->text + block_arrays(index, block, side)->name
                               : "the target";

        if (form->channels[side] != index->form.channels[side] ||
            form->step_channels[side] != index->form.step_channels[side])
            return error_input(error,
                               "%s has %d channel%s, but the set's first sample has %d; all must "
                               "have the same",
                               name, form->channels[side], text_plural(form->channels[side]),
                               index->form.channels[side]);
        if (side == DATA_TARGETS && form->is_dense != index->form.is_dense)
            return error_input(error,
                               "%s has %s of space, unlike the set's first target; check the data, "
                               "and %s.target_axes",
                               name, form->is_dense ? "axes" : "no axes",
                               index->catalog.options.key);
    }
    return 0;
}

/* A sample is called as its picture was, or by its group. */
static int name_block(struct dense_scan *own, const struct scan *scan, struct dense_block *block,
                      const char *match, struct error *error)
{
    if (keep_text(own, match, strlen(match), &block->match, error) < 0)
        return -1;
    block->name = block->match;
    if (!match[0] || !own->index->form.is_packed)
        return 0;

    const hid_t group = H5Gopen2(scan->file, match, H5P_DEFAULT);
    char *name = h5_get_text(group, "name", error);
    const int result = name ? keep_text(own, name, strlen(name), &block->name, error) : -1;

    free(name);
    h5_close(group);
    return result;
}

static int add_block(struct dense_scan *own, struct scan *scan, const char *match,
                     struct error *error)
{
    struct dense_index *index = own->index;
    struct dense_block block = {.shard = index->catalog.shard_count, .arrays = index->array_count};
    struct dense_form form;
    struct path name;

    for (enum data_side side = DATA_INPUTS; side < DATA_SIDES; side++) {
        for (size_t i = 0; i < own->choice.names[side].count; i++) {
            if (pattern_fill(&name, own->choice.names[side].items[i], match, error) < 0 ||
                add_array(own, scan, side, name.text, error) < 0)
                return -1;
        }
    }
    if (dense_fit(index, &own->choice, &block, &form, error) < 0 ||
        (index->block_count > 0 && check_alike(index, &form, &block, error) < 0) ||
        (scan->shard.samples == 0 &&
         dimensions_check(index, &block, own->choice.names[DATA_INPUTS].count, scan->file, error) <
             0)) {
        error_prepend(error, "%s: ", scan->path);
        return -1;
    }
    if (block.series == 0 || block.steps == 0)
        return 0;

    if (index->block_count == 0) {
        index->form = form;
        index->form.is_packed = dense_is_packed(scan->file);
        index->form.has_bytes = index->form.has_whole_targets = true;
    }
    if (note_arrays(index, scan, &block, error) < 0 ||
        name_block(own, scan, &block, match, error) < 0 ||
        memory_reserve(&index->blocks, &own->block_capacity, index->block_count + 1, sizeof block,
                       error) < 0)
        return -1;

    index->blocks[index->block_count++] = block;
    scan->shard.samples += block.series;
    watchdog_progress();
    return 0;
}

static const char *first_pattern(const struct name_list *names)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strchr(names->items[i], '*'))
            return names->items[i];
    }
    return "";
}

/* A target without its input would otherwise go unnoticed. */
static int check_matches(const struct dense_scan *own, const struct scan *scan,
                         struct name_list *matches, struct error *error)
{
    const char *input = first_pattern(&own->choice.names[DATA_INPUTS]);
    const char *target = first_pattern(&own->choice.names[DATA_TARGETS]);
    struct name_list others = {0};
    struct path name;
    int result = target[0] ? pattern_match(&others, scan->file, target, error) : 0;
    const char *lacking = matches->count == 0 ? "*" : NULL;

    for (size_t i = 0; !lacking && i < others.count; i++)
        lacking = names_find(matches, others.items[i]) < 0 ? others.items[i] : NULL;

    if (result == 0 && own->choice.names[DATA_TARGETS].count > 0 && !input[0] != !target[0]) {
        result = error_input(error, "only one of %s.input and %s.target has a *; give both one",
                             scan->catalog->options.key, scan->catalog->options.key);
    } else if (result == 0 && lacking &&
               (result = pattern_fill(&name, input, lacking, error)) == 0) {
        result = error_input(error, "%s has no dataset %s; check %s.input", scan->path, name.text,
                             scan->catalog->options.key);
        choose_list_datasets(scan->file, error);
    }
    names_clear(&others);
    return result;
}

static int take_file(struct scan *scan, void *context, struct error *error)
{
    struct dense_scan *own = context;
    struct name_list matches = {0};
    int result = scan_note_packing(scan, error);

    if (result == 0 && scan->catalog->summary.facts.files == 1) {
        result = dense_choose(&own->choice, scan, own->index->window.input > 0, error);
        if (dense_is_packed(scan->file))
            scan_note_target(scan);
    }
    if (result == 0)
        result = pattern_match(&matches, scan->file, first_pattern(&own->choice.names[DATA_INPUTS]),
                               error);
    if (result == 0)
        result = check_matches(own, scan, &matches, error);
    for (size_t i = 0; result == 0 && i < matches.count; i++)
        result = add_block(own, scan, matches.items[i], error);
    names_clear(&matches);
    return result == 0 && scan->shard.samples > 0 ? scan_append_shard(scan, error) : result;
}

/* The other samples are called by their files, from the folder that all are in, without the ending.
 */
static int name_by_files(struct dense_scan *own, struct error *error)
{
    struct dense_index *index = own->index;
    const struct catalog *catalog = &index->catalog;
    const char *first = catalog_path(catalog, catalog->shards);
    size_t root = (size_t)(path_name(first) - first);

    for (size_t i = 1; i < catalog->shard_count; i++) {
        while (root > 0 && (first[root - 1] != '/' ||
                            strncmp(first, catalog_path(catalog, &catalog->shards[i]), root) != 0))
            root--;
    }
    index->form.root_bytes = root;

    for (struct dense_block *block = index->blocks; block < index->blocks + index->block_count;
         block++) {
        const char *file = catalog_path(catalog, &catalog->shards[block->shard]) + root;
        const char *dot = strrchr(path_name(file), '.');

        if (!index->text[block->match] &&
            keep_text(own, file, dot ? (size_t)(dot - file) : strlen(file), &block->name, error) <
                0)
            return -1;
    }
    return 0;
}

static int make(struct dense_index *index, struct error *error)
{
    struct dense_scan own = {index};
    const int result = scan_files(&index->catalog, take_file, &own, error);

    dense_choice_release(&own.choice);
    return result < 0 || name_by_files(&own, error) < 0 ? -1 : series_cut(index, error);
}

int dense_scan(struct dense_index *index, const struct cluster *cluster, struct error *error)
{
    if (cluster_agree(cluster, cluster->rank == 0 ? make(index, error) : 0, error) < 0 ||
        catalog_share(&index->catalog, cluster, error) < 0)
        return -1;

    cluster_broadcast(cluster, 0, &index->form, sizeof index->form);
    if (cluster_share_array(cluster, &index->blocks, &index->block_count, sizeof *index->blocks,
                            error) < 0 ||
        cluster_share_array(cluster, &index->arrays, &index->array_count, sizeof *index->arrays,
                            error) < 0)
        return -1;
    return cluster_share_array(cluster, &index->text, &index->text_bytes, 1, error);
}
