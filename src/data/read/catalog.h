/* A catalog: where each sample of a set lies. One rank makes it, and shares it with all. */
#ifndef STINT_DATA_READ_CATALOG_H
#define STINT_DATA_READ_CATALOG_H

#include "data/pattern.h"

enum part {
    PART_INPUT,
    PART_TARGET,
    PART_OFFSETS, /* only of encoded images */
    PART_COUNT
};

/* A file with at least one sample. */
struct shard {
    int64_t first; /* its first sample's index in the set */
    int64_t samples;
    int64_t file_bytes;
    int64_t file_time; /* of its last change, in nanoseconds */
    size_t path;       /* where that begins in the catalog's `paths` */
    struct array arrays[PART_COUNT];
};

/* A run of rows in one shard. */
struct rows {
    const struct shard *shard;
    int64_t first; /* within the shard */
    int64_t count;
};

/* Plain data. */
struct catalog_summary {
    struct set_facts facts;
    struct row_shape row_shape; /* of the inputs, as stored */
    struct row_layout layout;
    bool matlab;
    int64_t target_values; /* stored for each sample */
    bool has_stated_target;
    enum target_kind stated_target; /* by the shards' attributes */
    int64_t stated_classes;         /* or 0 */
    int first_label;                /* how class 0 is stored */
    uint64_t target_hash;
};

struct catalog {
    struct set_options options;
    struct catalog_summary summary;
    struct shard *shards;
    size_t shard_count;
    char *paths;
    size_t path_bytes;
    char *class_names;  /* a JSON array, or NULL */
    json_t *classes;    /* from each of those names to its index */
    char *column_names; /* a JSON array, or NULL */
    char **copies;      /* NULL, or for each shard NULL or the path to read in its place */
    struct files *files;
};

/* Looks at each file, but at no sample: what the targets are is left open. The catalog is zeroed
 * but for its options. */
int catalog_scan(struct catalog *catalog, struct error *error);

/* Collective. Gives every other rank what rank 0 has. */
int catalog_share(struct catalog *catalog, const struct cluster *cluster, struct error *error);

void catalog_release(struct catalog *catalog);

/* Makes the shards ready to be read, closing any that are open. */
int catalog_reopen(struct catalog *catalog, struct error *error);

/* Sets `class_names` and `classes` from a JSON array, which it releases. */
int catalog_name_classes(struct catalog *catalog, json_t *names, struct error *error);

const struct shard *catalog_find(const struct catalog *catalog, int64_t sample);
const char *catalog_path(const struct catalog *catalog, const struct shard *shard);
const char *catalog_dataset(const struct catalog *catalog, enum part part);

/* Opens the shard's file, to be given back to the catalog's `files`. */
struct open_file *catalog_take(const struct catalog *catalog, const struct shard *shard,
                               struct error *error);
struct array_source catalog_source(const struct catalog *catalog, const struct shard *shard,
                                   enum part part, struct open_file *file);

/* Puts "FILE: DATASET[row] " before the message. */
void catalog_blame(const struct catalog *catalog, const struct shard *shard, enum part part,
                   int64_t row, struct error *error);

#endif
