#include "data/set.h"

#include "base/memory.h"
#include "data/read/column.h"
#include "data/read/stage.h"
#include "data/read/targets.h"

#include <stdlib.h>
#include <string.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

struct set {
    struct catalog catalog;
    struct column inputs;
    struct column targets;
};

static int check_targets(struct catalog *catalog, struct error *error)
{
    const size_t bytes = form_target_bytes(&catalog->summary.facts.form);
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
    const struct set *training = catalog->options.training;
    const struct catalog *pattern = training ? &training->catalog : NULL;

    if (catalog_scan(catalog, pattern, error) < 0 || targets_settle(catalog, pattern, error) < 0)
        return -1;
    return check_targets(catalog, error);
}

struct set *set_open(const struct set_options *options, const struct cluster *cluster,
                     struct error *error)
{
    struct set *set = memory_allocate(1, sizeof *set, error);
    int result = set ? 0 : -1;
    enum set_pace pace;

    h5_lock();
    filter_register();
    h5_unlock();

    if (set) {
        set->catalog.options = *options;
        set->catalog.options.key = options->key ? options->key : "data.train";
        set->inputs = (struct column){.catalog = &set->catalog, .part = PART_INPUT};
        set->targets = (struct column){.catalog = &set->catalog, .part = PART_TARGET};
        if (cluster->rank == 0)
            result = make_catalog(&set->catalog, error);
    }

    if (cluster_agree(cluster, result, error) < 0 || !set ||
        catalog_share(&set->catalog, cluster, error) < 0 ||
        cluster_agree(cluster, set_plan(set, 0, (struct set_access){0}, &pace, error), error) < 0) {
        set_close(set);
        return NULL;
    }
    return set;
}

void set_close(struct set *set)
{
    if (!set)
        return;

    column_release(&set->inputs);
    column_release(&set->targets);
    catalog_release(&set->catalog);
    free(set);
}

const struct set_facts *set_facts(const struct set *set)
{
    return &set->catalog.summary.facts;
}

const char *set_class_names(const struct set *set)
{
    return set->catalog.class_names;
}

uint64_t set_target_hash(const struct set *set)
{
    return set->catalog.summary.target_hash;
}

int set_count_classes(struct set *set, int64_t *counts, struct error *error)
{
    const struct sample_form *form = &set_facts(set)->form;

    for (struct rows rows = {0}; targets_next(&set->catalog, &rows);) {
        void *targets = targets_read(&set->catalog, &rows, error);

        if (!targets)
            return -1;
        for (int64_t i = 0; form->target == TARGET_CLASS && i < rows.count; i++)
            counts[((const int32_t *)targets)[i]]++;
        for (int64_t i = 0; form->target != TARGET_CLASS && i < rows.count * form->outputs; i++)
            counts[i % form->outputs] += ((const float *)targets)[i] >= 0.5F;
        free(targets);
    }
    return 0;
}

int set_read_input(struct set *set, int64_t sample, set_visitor *visit, void *context,
                   struct error *error)
{
    return column_read(&set->inputs, sample, visit, context, error);
}

static int copy_target(void *context, const void *target, size_t bytes, struct error *error)
{
    (void)error;
    memcpy(context, target, bytes);
    return 0;
}

int set_read_target(struct set *set, int64_t sample, void *target, struct error *error)
{
    return column_read(&set->targets, sample, copy_target, target, error);
}

/* A JSON array with the sample's entry in /names, or NULL. */
static json_t *read_name(const char *path, int64_t row)
{
    struct error ignored;
    struct array array;
    json_t *names = NULL;

    h5_lock();
    const hid_t file = h5_open(path, &ignored);
    const hid_t dataset = file < 0 ? -1 : H5Dopen2(file, "/names", H5P_DEFAULT);

    if (dataset >= 0 && array_describe(&array, file, path, "/names", &ignored) == 0 && array.text &&
        array.rank == 1)
        names = array_read_text(&array, dataset, row, 1, &ignored);
    h5_close(dataset);
    h5_close(file);
    h5_unlock();
    return names;
}

void set_blame(struct set *set, int64_t sample, struct error *error)
{
    const struct shard *shard = catalog_find(&set->catalog, sample);
    const char *path = catalog_path(&set->catalog, shard);
    json_t *names = read_name(path, sample - shard->first);

    error_prepend(error, ": ");
    if (names)
        error_prepend(error, " (%s)", json_string_value(json_array_get(names, 0)));
    error_prepend(error, "%s: sample %lld", path, (long long)(sample - shard->first));
    json_decref(names);
}

size_t set_whole_bytes(const struct set *set)
{
    return column_whole_bytes(&set->inputs) + column_whole_bytes(&set->targets);
}

size_t set_reading_bytes(const struct set *set)
{
    return MAX_OF(column_reading_bytes(&set->inputs), column_reading_bytes(&set->targets));
}

/* Targets are small as a rule, and keeping them all halves the number of reads. Where they cannot
 * all stay, they get their share. */
static size_t target_budget(const struct set *set, size_t budget)
{
    const size_t targets = column_whole_bytes(&set->targets);

    if (set_whole_bytes(set) <= budget || targets <= budget / 4)
        return targets;

    const size_t share = (size_t)((double)targets / (double)set_whole_bytes(set) * (double)budget);
    return MAX_OF(share, budget / 4);
}

int set_plan(struct set *set, size_t cache_bytes, struct set_access access, enum set_pace *pace,
             struct error *error)
{
    const size_t for_targets = target_budget(set, cache_bytes);
    enum set_pace target_pace;

    if (column_plan(&set->targets, for_targets, access, &target_pace, error) < 0 ||
        column_plan(&set->inputs, cache_bytes - for_targets, access, pace, error) < 0)
        return -1;
    *pace = MAX_OF(*pace, target_pace);
    return 0;
}

int set_stage(struct set *set, const char *folder, const struct cluster *cluster,
              struct error *error)
{
    return stage_shards(&set->catalog, folder, cluster, error);
}
