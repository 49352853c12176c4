#include "data/read/labels.h"

#include "base/memory.h"
#include "data/read/box.h"
#include "data/read/choose.h"
#include "data/read/conventions.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    RUN_ROWS = 4096
};

/* A dataset with one value for each sample of a shard. It holds HDF5's lock while it is open. */
struct labels {
    const char *path;
    const char *name;
    hid_t file;
    hid_t dataset;
    struct array array;
    bool heeds_gaps;
};

/* Release the labels after a failure too. A dataset that is not there is none. */
static int labels_open(struct labels *labels, const struct catalog *catalog,
                       const struct shard *shard, const char *name, struct error *error)
{
    *labels = (struct labels){.path = catalog_path(catalog, shard), .name = name, .dataset = -1};
    h5_lock();
    labels->file = h5_open(labels->path, error);
    if (labels->file < 0)
        return -1;

    labels->dataset = H5Dopen2(labels->file, name, H5P_DEFAULT);
    return 0;
}

static void labels_close(const struct labels *labels)
{
    h5_close(labels->dataset);
    h5_close(labels->file);
    h5_unlock();
}

static int describe(struct labels *labels, const struct shard *shard, struct error *error)
{
    struct array *array = &labels->array;

    if (array_describe_any(array, labels->file, labels->path, labels->name, error) < 0)
        return -1;

    array->row_axis = array->rank == 2 && array->extents[0] == 1;
    if (array_rows(array) == shard->samples && array_row_values(array) == 1)
        return 0;
    return error_input(error,
                       "%s: %s is not one number or text for each of its %" PRId64 " samples",
                       labels->path, labels->name, shard->samples);
}

static json_t *read_text(const struct labels *labels, int64_t first, int64_t rows,
                         struct error *error)
{
    json_t *texts = array_read_text(&labels->array, labels->dataset, first, rows, error);

    if (!texts)
        error_prepend(error, "%s: %s ", labels->path, labels->name);
    return texts;
}

/* A /names that does not fit the samples is of something else. */
static int read_names(const struct catalog *catalog, struct name_run *run, int64_t sample,
                      struct error *error)
{
    const struct shard *shard = catalog_find(catalog, sample);
    const int64_t first = (sample - shard->first) / RUN_ROWS * RUN_ROWS;
    const int64_t rows = MIN_OF(RUN_ROWS, shard->samples - first);
    struct labels labels;
    int result = labels_open(&labels, catalog, shard, "/names", error);

    json_decref(run->names);
    *run = (struct name_run){0};
    if (labels.dataset >= 0 && describe(&labels, shard, error) == 0 && labels.array.text) {
        run->names = read_text(&labels, first, rows, error);
        result = run->names ? 0 : -1;
    }
    labels_close(&labels);

    run->first = shard->first + first;
    run->count = result == 0 ? rows : 0;
    return result;
}

int labels_find_name(const struct catalog *catalog, struct name_run *run, int64_t sample,
                     const char **name, struct error *error)
{
    if ((sample < run->first || sample >= run->first + run->count) &&
        read_names(catalog, run, sample, error) < 0)
        return -1;

    *name = json_string_value(json_array_get(run->names, (size_t)(sample - run->first)));
    return 0;
}

static int refuse_missing(const struct labels *labels, int64_t row, struct error *error)
{
    return error_input(error, "%s: %s[%" PRId64 "] is %s, but each sample needs a group",
                       labels->path, labels->name, row,
                       labels->array.text ? "empty" : "NaN or missing");
}

static int hash_texts(const struct labels *labels, int64_t first, int64_t rows, uint64_t *groups,
                      struct error *error)
{
    json_t *texts = read_text(labels, first, rows, error);
    int result = texts ? 0 : -1;

    for (int64_t i = 0; result == 0 && i < rows; i++) {
        const json_t *text = json_array_get(texts, (size_t)i);

        groups[i] = XXH3_64bits(json_string_value(text), json_string_length(text));
        if (json_string_length(text) == 0)
            result = refuse_missing(labels, first + i, error);
    }
    json_decref(texts);
    return result;
}

/* Identifiers of 64 bits differ in digits that a double lacks, so those seed the hash. */
static int hash_numbers(const struct labels *labels, int64_t first, int64_t rows, uint64_t *groups,
                        struct error *error)
{
    const struct array_box box = box_of_rows(&labels->array, first, rows);
    const struct number_format *format = &labels->array.format;
    long double values[RUN_ROWS];

    if (box_read(labels->dataset, &box, labels->array.rank, H5T_NATIVE_LDOUBLE, values) < 0)
        return error_input(error, "%s: %s is damaged; copy the file again", labels->path,
                           labels->name);

    for (int64_t i = 0; i < rows; i++) {
        const double value = values[i] == 0 ? 0 : (double)values[i]; /* -0 is 0 */
        const int64_t rest = fabs(value) <= 0x1p64 ? (int64_t)(values[i] - value) : 0;

        if (isnan(value) || (labels->heeds_gaps &&
                             (number_is_missing(format, value) || value == CONVENTIONS_FLOAT_FILL)))
            return refuse_missing(labels, first + i, error);
        groups[i] = XXH3_64bits_withSeed(&value, sizeof value, (uint64_t)rest);
    }
    return 0;
}

static int hash_shard(struct labels *labels, const struct shard *shard,
                      enum conventions conventions, uint64_t *groups, struct error *error)
{
    if (labels->dataset < 0) {
        error_describe(error, STINT_BAD_INPUT, "%s has no dataset %s", labels->path, labels->name);
        choose_list_datasets(labels->file, error);
        return -1;
    }
    if (describe(labels, shard, error) < 0)
        return -1;
    labels->heeds_gaps = !labels->array.text && conventions == CONVENTIONS_ALL;
    if (labels->heeds_gaps &&
        conventions_read(&labels->array.format, labels->dataset, conventions, error) < 0) {
        error_prepend(error, "%s: %s ", labels->path, labels->name);
        return -1;
    }

    for (int64_t first = 0; first < shard->samples; first += RUN_ROWS) {
        const int64_t rows = MIN_OF(RUN_ROWS, shard->samples - first);

        if ((labels->array.text ? hash_texts : hash_numbers)(labels, first, rows, groups + first,
                                                             error) < 0)
            return -1;
    }
    return 0;
}

int labels_hash_groups(const struct catalog *catalog, const struct shard *shard,
                       const char *dataset, uint64_t *groups, struct error *error)
{
    struct labels labels;
    int result = labels_open(&labels, catalog, shard, dataset, error);

    if (result == 0)
        result = hash_shard(&labels, shard, catalog->options.conventions, groups, error);
    labels_close(&labels);
    return result;
}

int labels_read_groups(const struct catalog *catalog, const char *dataset, uint64_t *groups,
                       struct error *error)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < catalog->shard_count; i++)
        result = labels_hash_groups(catalog, &catalog->shards[i], dataset,
                                    groups + catalog->shards[i].first, error);
    return result;
}
