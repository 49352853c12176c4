#include "data/read/row_set.h"

#include "base/memory.h"
#include "base/text.h"
#include "data/read/column.h"
#include "data/read/labels.h"
#include "data/read/table_columns.h"
#include "data/read/targets.h"
#include "data/read/targets_match.h"
#include "data/read/targets_settle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

struct row_set {
    struct set set;
    struct catalog own; /* empty in a clone, which uses its original's */
    struct name_run names;
    struct column inputs;
    struct column targets;
};

static struct row_set *rows_of(const struct set *set)
{
    return (struct row_set *)set;
}

static int check_targets(struct catalog *catalog, struct error *error)
{
    const size_t bytes = sample_target_bytes(&catalog->summary.facts.shape);
    XXH3_state_t hash;

    XXH3_64bits_reset(&hash);
    for (struct rows rows = {0}; targets_next(catalog, &rows);) {
        void *targets = targets_read(catalog, &rows, error);

        if (!targets)
            return -1;
        XXH3_64bits_update(&hash, targets, (size_t)rows.count * bytes);
        free(targets);
    }
    catalog->summary.target_hash = XXH3_64bits_digest(&hash);
    return 0;
}

static int make_catalog(struct catalog *catalog, struct error *error)
{
    if (catalog_scan(catalog, error) < 0 ||
        (catalog->schema ? targets_match : targets_settle)(catalog, error) < 0)
        return -1;
    return catalog->options.no_targets ? 0 : check_targets(catalog, error);
}

static void close_set(struct set *set)
{
    struct row_set *rows = rows_of(set);

    json_decref(rows->names.names);
    column_release(&rows->inputs);
    column_release(&rows->targets);
    catalog_release(&rows->own);
    free(rows);
}

static int describe(const struct set *set, struct set_schema *schema, struct error *error)
{
    const struct catalog *catalog = set->catalog;
    const struct catalog_summary *summary = &catalog->summary;

    schema->is_matlab = summary->matlab;
    schema->row_shape = summary->row_shape;
    schema->first_label = summary->first_label;
    schema->has_own_labels = catalog->label_count > 0 || (summary->first_label && !summary->matlab);
    if (catalog->target_column &&
        !(schema->target_column = text_format(error, "%s", catalog->target_column)))
        return -1;
    return set_schema_name(schema, NULL, catalog->column_names, error);
}

static int count_classes(struct set *set, int64_t *counts, struct error *error)
{
    const struct sample_shape *shape = &set->facts->shape;

    for (struct rows rows = {0}; targets_next(set->catalog, &rows);) {
        void *targets = targets_read(set->catalog, &rows, error);

        if (!targets)
            return -1;
        for (int64_t i = 0; shape->target == TARGET_CLASS && i < rows.count; i++)
            counts[((const int32_t *)targets)[i]]++;
        for (int64_t i = 0; shape->target != TARGET_CLASS && i < rows.count * shape->outputs; i++)
            counts[i % shape->outputs] += ((const float *)targets)[i] >= 0.5F;
        free(targets);
    }
    return 0;
}

static int read_classes(struct set *set, int32_t *classes, struct error *error)
{
    for (struct rows rows = {0}; targets_next(set->catalog, &rows);) {
        void *targets = targets_read(set->catalog, &rows, error);

        if (!targets)
            return -1;
        memcpy(classes + rows.shard->first + rows.first, targets,
               (size_t)rows.count * sizeof *classes);
        free(targets);
    }
    return 0;
}

static int read_groups(const struct set *set, const char *dataset, uint64_t *groups,
                       struct error *error)
{
    return labels_read_groups(set->catalog, set->catalog->memory ? "/group" : dataset, groups,
                              error);
}

static int read_sample(struct set *set, int64_t sample, set_visitor *visit, void *context,
                       void *target, struct error *error)
{
    if (visit && column_read(&rows_of(set)->inputs, sample, 1, visit, context, error) < 0)
        return -1;
    if (target && !set->options->no_targets)
        return column_read(&rows_of(set)->targets, sample, 1, set_copy_values, target, error);
    if (target)
        memset(target, 0, sample_target_bytes(&set->facts->shape));
    return 0;
}

static int read_run(struct set *set, int64_t first, int64_t count, set_visitor *visit, void *inputs,
                    void *targets, struct error *error)
{
    if (column_read(&rows_of(set)->inputs, first, count, visit, inputs, error) < 0)
        return -1;
    return targets ? column_read(&rows_of(set)->targets, first, count, visit, targets, error) : 0;
}

static int read_exact(struct set *set, enum data_side side, const int64_t *samples, int64_t count,
                      set_visitor *visit, void *context, struct error *error)
{
    struct column exact = {.catalog = set->catalog, .part = part_of(side), .exact = true};
    enum set_pace pace;
    int result = column_plan(&exact, 0, (struct set_access){0}, &pace, error);

    for (int64_t i = 0; i < count && result == 0; i++)
        result = column_read(&exact, samples[i], 1, visit, context, error);
    column_release(&exact);
    return result;
}

static void centre(struct set *set, enum data_side side, const double *origins)
{
    const double **own = &set->catalog->origins[part_of(side)];
    struct cache *cache =
        side == DATA_INPUTS ? rows_of(set)->inputs.cache : rows_of(set)->targets.cache;

    if (cache && (origins || *own))
        cache_empty(cache);
    *own = origins;
}

static char *sample_name(struct set *set, int64_t sample, struct error *error)
{
    const char *name = NULL;

    if (labels_find_name(set->catalog, &rows_of(set)->names, sample, &name, error) < 0)
        return NULL;
    return name ? text_format(error, "%s", name) : text_format(error, "%" PRId64, sample);
}

static void blame(struct set *set, int64_t sample, struct error *error)
{
    const struct shard *shard = catalog_find(set->catalog, sample);
    struct name_run run = {0};
    struct error ignored;
    const char *name = NULL;

    labels_find_name(set->catalog, &run, sample, &name, &ignored);
    error_prepend(error, ": ");
    if (name)
        error_prepend(error, " (%s)", name);
    error_prepend(error, "%s: sample %" PRId64, catalog_path(set->catalog, shard),
                  sample - shard->first);
    json_decref(run.names);
}

static size_t target_bytes(const struct set *set)
{
    return set->options->no_targets ? 0 : column_whole_bytes(&rows_of(set)->targets);
}

static size_t whole_bytes(const struct set *set)
{
    return column_whole_bytes(&rows_of(set)->inputs) + target_bytes(set);
}

static size_t reading_bytes(const struct set *set)
{
    return MAX_OF(column_reading_bytes(&rows_of(set)->inputs),
                  target_bytes(set) > 0 ? column_reading_bytes(&rows_of(set)->targets) : 0);
}

/* Targets are small as a rule, and keeping them all halves the number of reads. Where they cannot
 * all stay, they get their share. */
static size_t target_budget(const struct set *set, size_t budget)
{
    const size_t targets = target_bytes(set);

    if (whole_bytes(set) <= budget || targets <= budget / 4)
        return targets;

    const size_t share = (size_t)((double)targets / (double)whole_bytes(set) * (double)budget);
    return MAX_OF(share, budget / 4);
}

static int plan(struct set *set, size_t cache_bytes, struct set_access access, enum set_pace *pace,
                struct error *error)
{
    const size_t for_targets = target_budget(set, cache_bytes);
    enum set_pace target_pace = SET_KEEPS_PACE;

    if ((target_bytes(set) > 0 &&
         column_plan(&rows_of(set)->targets, for_targets, access, &target_pace, error) < 0) ||
        column_plan(&rows_of(set)->inputs, cache_bytes - for_targets, access, pace, error) < 0)
        return -1;
    *pace = MAX_OF(*pace, target_pace);
    return 0;
}

static int plan_none(struct set *set, struct error *error)
{
    enum set_pace pace = SET_KEEPS_PACE;

    return plan(set, 0, (struct set_access){0}, &pace, error);
}

/* What cannot be let go of for lack of memory stays as it is. */
static void rest(struct set *set)
{
    struct error ignored;

    if (!rows_of(set)->inputs.whole)
        plan_none(set, &ignored);
    if (set->catalog == &rows_of(set)->own)
        catalog_reopen(set->catalog, &ignored);
}

static int add_columns(struct row_set *rows, struct error *error)
{
    rows->inputs = (struct column){.catalog = rows->set.catalog, .part = PART_INPUT};
    rows->targets = (struct column){.catalog = rows->set.catalog, .part = PART_TARGET};
    return plan_none(&rows->set, error);
}

static struct set *clone_set(const struct set *original, struct error *error)
{
    struct row_set *rows = memory_allocate(1, sizeof *rows, error);

    if (!rows)
        return NULL;

    rows->set = *original;
    if (add_columns(rows, error) == 0)
        return &rows->set;
    close_set(&rows->set);
    return NULL;
}

static const struct set_type row_set_type = {
    .close = close_set,
    .read_sample = read_sample,
    .blame = blame,
    .reading_bytes = reading_bytes,
    .read_run = read_run,
    .describe = describe,
    .read_classes = read_classes,
    .count_classes = count_classes,
    .read_groups = read_groups,
    .read_exact = read_exact,
    .centre = centre,
    .sample_name = sample_name,
    .clone = clone_set,
    .plan = plan,
    .rest = rest,
    .whole_bytes = whole_bytes,
};

/* The files are found by `reading`, and the set then has `options`. */
static struct set *open_rows(const struct set_options *options, const struct set_options *reading,
                             const struct set_schema *schema, const struct cluster *cluster,
                             struct error *error)
{
    struct row_set *rows = memory_allocate(1, sizeof *rows, error);

    if (cluster_agree(cluster, rows ? 0 : -1, error) < 0 || !rows) {
        free(rows);
        return NULL;
    }

    struct catalog *catalog = &rows->own;
    catalog->schema = schema;
    catalog->options = *reading;
    if (cluster_agree(cluster, cluster->rank == 0 ? make_catalog(catalog, error) : 0, error) == 0 &&
        catalog_share(catalog, cluster, error) == 0) {
        catalog->options = *options;
        rows->set = set_of_catalog(&row_set_type, catalog);

        const int result = schema ? table_columns_follow(catalog, schema->rules, error) : 0;
        if (cluster_agree(cluster, result < 0 ? -1 : add_columns(rows, error), error) == 0)
            return &rows->set;
    }
    close_set(&rows->set);
    return NULL;
}

struct set *row_set_open(const struct set_options *options, const struct set_schema *schema,
                         const struct cluster *cluster, struct error *error)
{
    return open_rows(options, options, schema, cluster, error);
}

struct set *row_set_open_memory(const struct set_options *options, const char *path, FILE *memory,
                                const struct set_schema *schema, struct error *error)
{
    const struct cluster alone = cluster_alone();
    struct set_options reading = *options;

    reading.path = path;
    reading.input = reading.target = NULL;
    reading.channels = CHANNELS_AUTO;

    struct set *set = open_rows(options, &reading, schema, &alone, error);
    if (set)
        set->catalog->memory = memory;
    return set;
}

int row_set_follow(struct set *set, struct column_types *rules, struct error *error)
{
    return table_columns_follow(set->catalog, rules, error) < 0 ? -1 : plan_none(set, error);
}
