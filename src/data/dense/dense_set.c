#include "data/dense/dense_set.h"

#include "data/dense/choice.h"
#include "data/dense/measure.h"
#include "data/dense/notes.h"
#include "data/dense/patch.h"
#include "data/dense/patch_size.h"
#include "data/dense/pattern.h"
#include "data/dense/scan.h"
#include "data/dense/targets.h"

#include <inttypes.h>
#include <stdlib.h>

static bool has_packed_masks(const char *path)
{
    struct listing listing;
    struct error ignored;
    bool is_packed = false;

    if (listing_make(&listing, path, "", &ignored) == 0) {
        h5_lock();
        const hid_t file = h5_open(listing.paths[0], &ignored);

        is_packed = file >= 0 && dense_is_packed(file);
        h5_close(file);
        h5_unlock();
    }
    listing_release(&listing);
    return is_packed;
}

bool dense_set_is_meant(const struct set_options *options, const struct set_schema *schema,
                        const struct cluster *cluster)
{
    if (schema)
        return schema->facts.has_axes;
    return options->axes || options->target_axes ||
           (options->input && strchr(options->input, '*')) ||
           cluster_any(cluster, cluster->rank == 0 && has_packed_masks(options->path));
}

static void close_set(struct set *set)
{
    struct dense_set *dense = dense_of(set);
    struct dense_store *store = dense->store;

    cache_destroy(dense->reader.cache);
    json_decref(dense->names.names);
    if (store && !dense->is_clone) {
        dense_index_release(&store->index);
        free(store->points);
        free(store->first_points);
        free(store->scales);
        free(store);
    }
    free(dense);
}

static int read_sample(struct set *set, int64_t sample, set_visitor *visit, void *context,
                       void *target, struct error *error)
{
    const size_t bytes = sample_input_bytes(&set->facts->shape);
    float *input = visit ? memory_allocate(1, bytes, error) : NULL;
    int result =
        visit && !input ? -1 : patch_read_middle(dense_of(set), sample, input, target, error);

    if (result == 0 && visit)
        result = visit(context, input, bytes, error);
    free(input);
    return result;
}

static void blame(struct set *set, int64_t sample, struct error *error)
{
    dense_index_blame(&dense_of(set)->store->index, sample, DATA_INPUTS, 0, error);
}

/* A patch that is made smaller comes from up to four times its sides. */
static size_t reading_bytes(const struct set *set)
{
    const struct dense_set *dense = dense_of(set);
    const struct dense_store *store = dense->store;
    double patches = 2;
    int64_t sharing;

    for (int side = 0; side < store->index.form.spatial_rank; side++)
        patches /= MIN_OF(store->settings.zoom[0], 1);
    return dense_reader_sample_bytes(&dense->reader, &sharing) +
           (size_t)(patches * (double)(sample_input_bytes(&set->facts->shape) +
                                       sample_target_bytes(&set->facts->shape))) +
           4 * sizeof(float) * DENSE_PIECE_VALUES;
}

/* The windows of a series are one group, if no dataset says otherwise. */
static int read_groups(const struct set *set, const char *dataset, uint64_t *groups,
                       struct error *error)
{
    const struct dense_index *index = &dense_of(set)->store->index;
    uint64_t series = 0;

    for (const struct dense_block *block = index->blocks;
         block < index->blocks + index->block_count; block++) {
        uint64_t *own = groups + block->first;
        struct shard shard = index->catalog.shards[block->shard];
        struct path name;

        shard.samples = block->series;
        for (int64_t i = 0; i < block->series; i++)
            own[i] = values_mix(series++, 0);
        if (dataset && (pattern_fill(&name, dataset, index->text + block->match, error) < 0 ||
                        labels_hash_groups(&index->catalog, &shard, name.text, own, error) < 0))
            return -1;
        for (int64_t i = block_samples(block) - 1; i > 0; i--)
            own[i] = own[i / block->windows];
    }
    return 0;
}

/* Its series, and then the first step of its window. */
static char *sample_name(struct set *set, int64_t sample, struct error *error)
{
    const struct dense_index *index = &dense_of(set)->store->index;
    const struct dense_place place = dense_index_find(index, sample);
    const bool is_row = index->form.has_n && !index->text[place.block->match];
    const int64_t row = index->catalog.shards[place.block->shard].first + place.series;
    const char *name = index->text + place.block->name;
    struct phrase number = {""};
    struct phrase step = {""};

    if (is_row && labels_find_name(&index->catalog, &dense_of(set)->names, row, &name, error) < 0)
        return NULL;
    if (is_row ? !name : index->form.has_n)
        snprintf(number.text, sizeof number.text, "%s%" PRId64, is_row ? "" : "-",
                 is_row ? row : place.series);
    if (index->window.input > 0)
        snprintf(step.text, sizeof step.text, "-t%" PRId64, place.step);
    return text_format(error, "%s%s%s", name ? name : "", number.text, step.text);
}

static struct set *clone_set(const struct set *original, struct error *error)
{
    const struct dense_set *from = dense_of(original);
    struct dense_set *dense = memory_allocate(1, sizeof *dense, error);

    if (!dense)
        return NULL;

    *dense = (struct dense_set){*original, from->store, true,
                                .reader = {from->reader.index, from->reader.patch_places}};
    if (dense_reader_plan(&dense->reader, 0, error) == 0)
        return &dense->set;
    close_set(&dense->set);
    return NULL;
}

static size_t whole_bytes(const struct set *set)
{
    return (size_t)MIN_OF(dense_of(set)->store->index.form.values * sizeof(float), 0x1p62);
}

static int plan(struct set *set, size_t cache_bytes, struct set_access access, enum set_pace *pace,
                struct error *error)
{
    struct dense_reader *reader = &dense_of(set)->reader;
    int64_t sharing;
    const size_t bytes = dense_reader_sample_bytes(reader, &sharing);

    if (cache_bytes < whole_bytes(set) && access.run_samples > 0 &&
        (sharing > 4 * access.run_samples ||
         (sharing > 4 && (double)bytes * (double)access.live_runs > (double)cache_bytes)))
        *pace = SET_REPEATS_WORK;
    return dense_reader_plan(reader, cache_bytes, error);
}

/* What cannot be let go of for lack of memory stays as it is. */
static void rest(struct set *set)
{
    const struct dense_set *dense = dense_of(set);
    struct error ignored;

    if (dense->reader.budget != SIZE_MAX)
        cache_empty(dense->reader.cache);
    if (!dense->is_clone)
        catalog_reopen(set->catalog, &ignored);
}

static const struct set_type dense_set_type = {
    .close = close_set,
    .read_sample = read_sample,
    .blame = blame,
    .reading_bytes = reading_bytes,
    .deliver = patch_deliver,
    .measure = dense_measure,
    .count_classes = dense_count_classes,
    .read_groups = read_groups,
    .sample_name = sample_name,
    .clone = clone_set,
    .plan = plan,
    .rest = rest,
    .whole_bytes = whole_bytes,
};

static int shape_input(struct dense_set *dense, struct error *error)
{
    struct dense_store *store = dense->store;
    const struct dense_index *index = &store->index;
    const struct config *config = index->catalog.options.config;
    struct set_facts *facts = &store->index.catalog.summary.facts;

    if ((config && !index->catalog.schema &&
         dense_settings_check(config, index->form.spatial_rank, error) < 0) ||
        patch_size_choose(store->patch, index, facts, error) < 0)
        return -1;

    if (index->form.spatial_rank > 0)
        sample_set_spatial_input(&facts->shape, index->form.spatial_rank, store->patch,
                                 index->form.channels[DATA_INPUTS]);
    else
        sample_set_input(&facts->shape, ELEMENT_F32, 1, 1, index->form.channels[DATA_INPUTS]);
    facts->shape.from_bytes = index->form.has_bytes;
    facts->delivers = facts->has_axes = true;

    double values = 0;
    for (size_t i = 0; i < index->block_count; i++)
        values += (double)block_samples(&index->blocks[i]) *
                  (double)sides_places(index->blocks[i].sides) * index->form.channels[DATA_INPUTS];
    facts->input_bytes = (int64_t)MIN_OF(values * sizeof(float), 0x1p62);

    store->notes_key = notes_key(store);
    dense->set = set_of_catalog(&dense_set_type, &store->index.catalog);
    dense->reader = (struct dense_reader){index, sides_places(store->patch)};
    return dense_reader_plan(&dense->reader, 0, error);
}

static int begin(struct dense_set *dense, const struct set_options *options,
                 const struct set_schema *schema, struct error *error)
{
    struct dense_store *store = dense->store = memory_allocate(1, sizeof *store, error);

    if (!store || dense_settings_read(&store->settings, options->config, error) < 0)
        return -1;
    store->index.catalog.options = *options;
    store->index.catalog.schema = schema;
    store->index.window = store->settings.window;

    /* To look at a series without a config, each step is a sample. */
    if (!options->config && options->axes && strpbrk(options->axes, "Tt"))
        store->index.window = (struct series_window){1, 1, 0, 1};
    return 0;
}

struct set *dense_set_open(const struct set_options *options, const struct set_schema *schema,
                           const struct cluster *cluster, struct error *error)
{
    struct dense_set *dense = memory_allocate(1, sizeof *dense, error);

    if (cluster_agree(cluster, dense ? begin(dense, options, schema, error) : -1, error) == 0 &&
        dense && dense_scan(&dense->store->index, cluster, error) == 0 &&
        cluster_agree(cluster, shape_input(dense, error), error) == 0 &&
        dense_settle_targets(dense, cluster, error) == 0) {
        dense->set = set_of_catalog(&dense_set_type, &dense->store->index.catalog);
        return &dense->set;
    }
    if (dense)
        close_set(&dense->set);
    return NULL;
}
