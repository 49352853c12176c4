/* The state of catalog_scan() as it goes from file to file. */
#ifndef STINT_DATA_READ_SCAN_H
#define STINT_DATA_READ_SCAN_H

#include "data/names.h"
#include "data/read/catalog.h"
#include "data/read/listing.h"

struct scan {
    struct catalog *catalog;
    size_t shard_capacity;
    size_t path_capacity;
    struct name_list linked; /* files beside those of the shards */

    /* Of the packed shards among the files: how many there are, and should be. */
    int64_t packed;
    int64_t stated_shards;
    int64_t first_missing;

    /* The file at hand. */
    const char *path;
    hid_t file;
    hid_t datasets[PART_OFFSETS]; /* of inputs and targets; -1 until they are described */
    bool is_packed;
    struct shard shard;
};

/* Looks at the file at hand, under HDF5's lock, and appends its shard if it has any samples. */
typedef int scan_visitor(struct scan *scan, void *context, struct error *error);

/* catalog_scan(), for any way of storing samples. */
int scan_files(struct catalog *catalog, scan_visitor *visit, void *context, struct error *error);

/* Describes that part of the shard at hand, and notes the other files that it lies in. */
int scan_describe(struct scan *scan, enum part part, struct error *error);

/* The second half of that, for any dataset of the file that has been described. */
int scan_examine(struct scan *scan, struct array *array, hid_t dataset, const char *name,
                 struct error *error);

/* Once its arrays and `samples` are known, and the shape of a sample. */
int scan_append_shard(struct scan *scan, struct error *error);

/* Each notes what the file at hand says of itself, if anything. Hold HDF5's lock. */
int scan_note_packing(struct scan *scan, struct error *error);
void scan_note_target(struct scan *scan);
void scan_note_pictures(const struct scan *scan);
int scan_note_classes(const struct scan *scan, struct error *error);
int scan_note_columns(const struct scan *scan, struct error *error);
int scan_note_table(const struct scan *scan, struct error *error);

/* These refuse what was probably not meant as it would be read: files of several sets in one, and
 * in the file at hand, a shape with two meanings, a column of row numbers, or rows that hold no
 * samples. */
int scan_check_roles(const struct listing *listing, const struct set_options *options,
                     struct error *error);
int scan_check_shape(const struct scan *scan, struct error *error);
int scan_check_counter(const struct scan *scan, struct error *error);

struct gap {
    int64_t first;
    int64_t end;
};

/* The first run of rows without storage, which may be empty. */
struct gap unwritten_find_gap(const struct array *array, hid_t dataset);

/* Before any input is read, as HDF5 reports a chunk in its cache as stored. */
int scan_check_unwritten(const struct scan *scan, struct error *error);

/* After the last file. Only a folder must have all its shards: a glob may pick some on purpose. */
int scan_check_whole(const struct scan *scan, struct error *error);

#endif
