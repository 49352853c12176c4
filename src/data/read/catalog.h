/* A catalog: where each sample of a set lies. One rank makes it, and shares it with all. */
#ifndef STINT_DATA_READ_CATALOG_H
#define STINT_DATA_READ_CATALOG_H

#include "cluster/cluster.h"
#include "data/read/classes.h"
#include "data/schema.h"
#include "data/table/encoder.h"

#include <stdio.h>

enum part {
    PART_INPUT,
    PART_TARGET,
    PART_OFFSETS, /* only of encoded images */
    PART_COUNT
};

static inline enum part part_of(enum data_side side)
{
    return side == DATA_INPUTS ? PART_INPUT : PART_TARGET;
}

/* A file with at least one sample. */
struct shard {
    int64_t first; /* its first sample's index in the set */
    int64_t samples;
    struct file_stamp stamp;
    size_t path; /* where that begins in the catalog's `paths` */
    struct array arrays[PART_COUNT];
};

/* A further file, in which some shard's samples lie. */
struct linked_file {
    struct file_stamp stamp;
    size_t path;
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
    int first_label;                /* how class 0 is stored, unless the catalog has `labels` */
    bool has_unknown_files;         /* some samples lie in files that only HDF5 can find */
    uint64_t target_hash;
};

struct catalog {
    struct set_options options;
    const struct set_schema *schema; /* as for set_open() */
    struct catalog_summary summary;
    struct shard *shards;
    size_t shard_count;
    struct linked_file *linked;
    size_t linked_count;
    char *paths;
    size_t path_bytes;
    char *class_names;  /* a JSON array, or NULL */
    json_t *classes;    /* their classes_index() */
    char *column_names; /* a JSON array, or NULL */
    char *table; /* JSON of what a packed table's columns hold, unless all are plain; or NULL */
    char *target_column;     /* that its classes came from, or NULL */
    struct encoder *encoder; /* or NULL; with one, the set's shape is that of its features */
    FILE *memory;  /* the file that a table was packed into for this process alone, or NULL */
    char **copies; /* NULL, or for each shard NULL or the path to read in its place */
    struct files *files;

    /* Sorted; none if stored labels are the classes' numbers. */
    struct label_class *labels;
    size_t label_count;
    json_t *label_names; /* for messages: what the files call their labels, or NULL */

    /* For inputs and targets: NULL, or what is taken from each channel or output before it is
     * rounded to a float. */
    const double *origins[PART_OFFSETS];
};

/* Looks at each file, but at no sample: what the targets are is left open. The catalog is zeroed
 * but for its options and schema. */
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

/* Whether a float holds each stored number exactly. */
bool catalog_fits_floats(const struct catalog *catalog, enum part part);

/* A hash of all files' stamps and of how they are read, or 0 if it would not tell of every change.
 */
uint64_t catalog_stamp(const struct catalog *catalog);

/* Opens the shard's file. */
struct open_file *catalog_take(const struct catalog *catalog, const struct shard *shard,
                               struct error *error);

/* Returns `result`, which is that of reading the file, unless the file has changed meanwhile. */
int catalog_give_back(const struct catalog *catalog, struct open_file *file, int result,
                      struct error *error);

struct array_source catalog_source(const struct catalog *catalog, const struct shard *shard,
                                   enum part part, struct open_file *file);

/* Puts "FILE: DATASET[row] " before the message. */
void catalog_blame(const struct catalog *catalog, const struct shard *shard, enum part part,
                   int64_t row, struct error *error);

#endif
