#include "data/read/catalog.h"

#include "base/memory.h"
#include "cluster/watchdog.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    LINKED_AT_ONCE = 4 /* files that are checked after one read */
};

int catalog_share(struct catalog *catalog, const struct cluster *cluster, struct error *error)
{
    cluster_broadcast(cluster, 0, &catalog->summary, sizeof catalog->summary);
    if (cluster_share_array(cluster, &catalog->shards, &catalog->shard_count,
                            sizeof *catalog->shards, error) < 0 ||
        cluster_share_array(cluster, &catalog->linked, &catalog->linked_count,
                            sizeof *catalog->linked, error) < 0 ||
        cluster_share_array(cluster, &catalog->labels, &catalog->label_count,
                            sizeof *catalog->labels, error) < 0 ||
        cluster_share_array(cluster, &catalog->paths, &catalog->path_bytes, 1, error) < 0 ||
        cluster_share_text(cluster, &catalog->class_names, error) < 0 ||
        cluster_share_text(cluster, &catalog->column_names, error) < 0 ||
        cluster_share_text(cluster, &catalog->table, error) < 0 ||
        cluster_share_text(cluster, &catalog->target_column, error) < 0)
        return -1;

    int result = catalog->files ? 0 : catalog_reopen(catalog, error);
    if (result == 0 && catalog->class_names && !catalog->classes)
        result = catalog_name_classes(catalog, json_loads(catalog->class_names, 0, NULL), error);
    return cluster_agree(cluster, result, error);
}

void catalog_release(struct catalog *catalog)
{
    files_destroy(catalog->files);
    for (size_t i = 0; catalog->copies && i < catalog->shard_count; i++)
        free(catalog->copies[i]);
    free(catalog->copies);
    json_decref(catalog->classes);
    free(catalog->class_names);
    free(catalog->column_names);
    free(catalog->table);
    free(catalog->target_column);
    encoder_destroy(catalog->encoder);
    if (catalog->memory)
        fclose(catalog->memory);
    json_decref(catalog->label_names);
    free(catalog->labels);
    free(catalog->linked);
    free(catalog->paths);
    free(catalog->shards);
}

int catalog_reopen(struct catalog *catalog, struct error *error)
{
    bool uses_hdf5 = false;

    for (size_t i = 0; i < catalog->shard_count; i++) {
        for (int part = 0; part < PART_COUNT; part++)
            uses_hdf5 |= catalog->shards[i].arrays[part].route != ROUTE_CONTIGUOUS;
    }

    struct files *files = files_create(catalog->shard_count, uses_hdf5, error);
    if (!files)
        return -1;
    files_destroy(catalog->files);
    catalog->files = files;
    return 0;
}

int catalog_name_classes(struct catalog *catalog, json_t *names, struct error *error)
{
    free(catalog->class_names);
    json_decref(catalog->classes);
    catalog->class_names = json_dumps(names, 0);
    catalog->classes = classes_index(names);

    const bool named = catalog->class_names && catalog->classes;
    json_decref(names);
    return named ? 0 : error_failure(error, "out of memory for the names of the classes");
}

const struct shard *catalog_find(const struct catalog *catalog, int64_t sample)
{
    const struct shard *shard = catalog->shards;

    for (size_t count = catalog->shard_count; count > 1; count -= count / 2)
        shard += shard[count / 2].first <= sample ? count / 2 : 0;
    return shard;
}

const char *catalog_path(const struct catalog *catalog, const struct shard *shard)
{
    return catalog->paths + shard->path;
}

const char *catalog_dataset(const struct catalog *catalog, enum part part)
{
    if (part == PART_OFFSETS)
        return "/offsets";
    return part == PART_INPUT ? catalog->summary.facts.input : catalog->summary.facts.target;
}

bool catalog_fits_floats(const struct catalog *catalog, enum part part)
{
    for (size_t i = 0; i < catalog->shard_count; i++) {
        if (!number_fits_float(&catalog->shards[i].arrays[part].format))
            return false;
    }
    return part != PART_INPUT || !(catalog->table || catalog->encoder);
}

uint64_t catalog_stamp(const struct catalog *catalog)
{
    const struct catalog_summary *summary = &catalog->summary;
    uint64_t hash = XXH3_64bits_withSeed(summary->facts.input, strlen(summary->facts.input),
                                         summary->target_hash);

    for (size_t i = 0; i < catalog->shard_count + catalog->linked_count; i++) {
        const struct file_stamp *stamp = i < catalog->shard_count
                                             ? &catalog->shards[i].stamp
                                             : &catalog->linked[i - catalog->shard_count].stamp;

        hash = XXH3_64bits_withSeed(stamp, sizeof *stamp, hash);
    }
    return summary->has_unknown_files ? 0 : hash;
}

struct open_file *catalog_take(const struct catalog *catalog, const struct shard *shard,
                               struct error *error)
{
    const size_t index = (size_t)(shard - catalog->shards);
    const char *copy = catalog->copies ? catalog->copies[index] : NULL;

    watchdog_progress();
    return files_take(catalog->files, index, copy ? copy : catalog_path(catalog, shard),
                      &shard->stamp, error);
}

int catalog_give_back(const struct catalog *catalog, struct open_file *file, int result,
                      struct error *error)
{
    static _Thread_local size_t turn;
    bool unchanged = file_check(file, error) == 0;

    files_give_back(catalog->files, file);
    for (size_t i = 0; unchanged && i < MIN_OF(catalog->linked_count, LINKED_AT_ONCE); i++) {
        const struct linked_file *linked = &catalog->linked[turn++ % catalog->linked_count];

        unchanged = file_stamp_check(&linked->stamp, catalog->paths + linked->path, error) == 0;
    }
    return unchanged ? result : -1;
}

struct array_source catalog_source(const struct catalog *catalog, const struct shard *shard,
                                   enum part part, struct open_file *file)
{
    return (struct array_source){.array = &shard->arrays[part],
                                 .name = catalog_dataset(catalog, part),
                                 .file = file,
                                 .which = (int)part};
}

void catalog_blame(const struct catalog *catalog, const struct shard *shard, enum part part,
                   int64_t row, struct error *error)
{
    error_prepend(error, "%s: %s[%" PRId64 "] ", catalog_path(catalog, shard),
                  catalog_dataset(catalog, part), row);
}
