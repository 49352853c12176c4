#include "data/read/catalog.h"

#include "base/memory.h"
#include "cluster/watchdog.h"

#include <inttypes.h>
#include <stdlib.h>

int catalog_share(struct catalog *catalog, const struct cluster *cluster, struct error *error)
{
    void *shards = catalog->shards;
    void *paths = catalog->paths;
    size_t shard_bytes = catalog->shard_count * sizeof *catalog->shards;

    cluster_broadcast(cluster, 0, &catalog->summary, sizeof catalog->summary);
    const bool shared = cluster_share(cluster, &shards, &shard_bytes, error) == 0 &&
                        cluster_share(cluster, &paths, &catalog->path_bytes, error) == 0 &&
                        cluster_share_text(cluster, &catalog->class_names, error) == 0 &&
                        cluster_share_text(cluster, &catalog->column_names, error) == 0;

    catalog->shards = shards;
    catalog->shard_count = shard_bytes / sizeof *catalog->shards;
    catalog->paths = paths;
    if (!shared)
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
    catalog->classes = json_object();

    bool named = catalog->class_names && catalog->classes;
    for (size_t i = 0; named && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        named = json_object_set_new(catalog->classes, name, json_integer((json_int_t)i)) == 0;
    }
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

struct open_file *catalog_take(const struct catalog *catalog, const struct shard *shard,
                               struct error *error)
{
    const size_t index = (size_t)(shard - catalog->shards);
    const char *copy = catalog->copies ? catalog->copies[index] : NULL;

    watchdog_progress();
    return files_take(catalog->files, index, copy ? copy : catalog_path(catalog, shard),
                      shard->file_bytes, error);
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
