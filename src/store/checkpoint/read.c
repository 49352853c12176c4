/* Reads checkpoints. The seal vouches for a file's structure and attributes, and the attribute
 * `checksum` for its datasets. The latter outlasts a tool that rewrites the file, such as h5repack.
 */
#include "store/checkpoint/checkpoint.h"

#include "base/file.h"
#include "base/h5_seal.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "cluster/watchdog.h"
#include "store/checkpoint/parts.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An attribute by which a user vouches for a change. Adding it also lengthens the file, which
 * voids the seal. */
#define EDITED "edited"

#define MAX_COMPRESSION 1032.0 /* deflate's */

enum {
    READERS = 4
};

/* A tensor that a file holds as plain floats, which any thread can read without HDF5. */
struct plain_tensor {
    struct stored_tensor stored; /* without values if it is only verified */
    char *part;                  /* its path, or NULL if the checkpoint's own file has it */
    uint64_t offset;
    int descriptor;
    struct checksums checksums;
    bool failed;
};

struct reading {
    const char *path;
    struct checkpoint_target *target;
    struct checkpoint_summary *summary;
    struct stored_list missing;
    struct plain_tensor *plain;
    size_t plain_count;
    size_t plain_capacity;
    int descriptor;
    struct checksums checksums; /* of the other datasets */
    float *filters[READERS];    /* room for the largest; the first is the calling thread's */
    struct error *error;
};

/* A dataset where its values are. */
struct source {
    hid_t dataset;
    hid_t type; /* in memory */
    const char *name;
    struct h5_shape shape;
    struct path part;
};

static bool is_in_vector(const char *name)
{
    return text_starts_with(name, "model/") || text_starts_with(name, "ema/") ||
           text_starts_with(name, "optimizer/") || text_starts_with(name, "constants/") ||
           text_starts_with(name, "ema_constants/");
}

/* False for a dataset of a kind that no checkpoint has until a user adds it. */
static bool find_shape(hid_t dataset, const char *name, struct h5_shape *shape, double *count)
{
    hsize_t extents[H5S_MAX_RANK];
    const hid_t type = H5Dget_type(dataset);
    const hid_t space = H5Dget_space(dataset);
    const H5T_class_t class = H5Tget_class(type);
    const size_t size = H5Tget_size(type);

    *shape = (struct h5_shape){.rank = H5Sget_simple_extent_dims(space, extents, NULL)};
    h5_close(space);
    h5_close(type);

    if (class == H5T_FLOAT)
        shape->kind = size > sizeof(float) && !is_in_vector(name) ? H5_KIND_DOUBLE : H5_KIND_FLOAT;
    else
        shape->kind = size > 1 ? H5_KIND_INT64 : H5_KIND_BYTE;

    *count = 1;
    for (int axis = 0; axis < MIN_OF(shape->rank, H5_SHAPE_MAX_AXES); axis++) {
        shape->extents[axis] = extents[axis];
        *count *= (double)extents[axis];
    }
    return (class == H5T_FLOAT || class == H5T_INTEGER) && shape->rank >= 0 &&
           shape->rank <= H5_SHAPE_MAX_AXES;
}

/* Takes it off the list, if it is wanted in that shape. */
static void take_tensor(struct stored_list *missing, struct stored_tensor *stored)
{
    for (size_t i = 0; i < missing->count; i++) {
        if (strcmp(missing->items[i].name, stored->name) != 0 ||
            memcmp(&missing->items[i].shape, &stored->shape, sizeof stored->shape) != 0)
            continue;
        *stored = missing->items[i];
        missing->items[i] = missing->items[--missing->count];
        return;
    }
}

/* Hashes a tensor that has been read into its place, and puts it in order there. */
static void settle(struct checksums *checksums, const struct stored_tensor *stored, float *filter)
{
    checksums_add(checksums, stored->name, &stored->shape, stored->values);
    stored_to_state(stored->tensor, stored->values, stored->tensor->count, filter);
}

static int read_plain_range(void *context, size_t first, size_t count, void *values)
{
    const struct plain_tensor *plain = context;

    watchdog_progress();
    return file_read_range(plain->descriptor, plain->offset + first * sizeof(float), values,
                           count * sizeof(float));
}

static void read_plain_tensor(void *context, size_t index, int member)
{
    struct reading *reading = context;
    struct plain_tensor *plain = &reading->plain[index];
    const struct stored_tensor *stored = &plain->stored;

    plain->descriptor = plain->part ? open(plain->part, O_RDONLY | O_CLOEXEC) : reading->descriptor;
    plain->failed =
        (stored->values ? read_plain_range(plain, 0, stored->tensor->count, stored->values)
                        : checksums_stream(&plain->checksums, stored->name, &stored->shape,
                                           read_plain_range, plain)) < 0;
    if (stored->values && !plain->failed)
        settle(&plain->checksums, stored, reading->filters[member]);
    if (plain->part && plain->descriptor >= 0)
        close(plain->descriptor);
}

static int read_plain_tensors(struct reading *reading, hid_t file)
{
    int *descriptor;

    if (reading->plain_count == 0)
        return 0;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&descriptor) < 0)
        return -1;

    struct thread_pool *pool = thread_pool_create(READERS, reading->error);
    if (!pool)
        return -1;
    reading->descriptor = *descriptor;
    thread_pool_run(pool, READERS, reading->plain_count, read_plain_tensor, reading);
    thread_pool_destroy(pool);

    for (size_t i = 0; i < reading->plain_count; i++) {
        if (reading->plain[i].failed)
            return -1;
    }
    return 0;
}

/* Returns 0 if a tool has compressed or converted it, and else 1 or -1. */
static int put_off(struct reading *reading, const struct source *source,
                   const struct stored_tensor *stored)
{
    const hid_t type = H5Dget_type(source->dataset);
    struct plain_tensor plain = {*stored, .offset = H5Dget_offset(source->dataset)};
    const bool is_plain = plain.offset != HADDR_UNDEF &&
                          H5Dget_storage_size(source->dataset) == h5_shape_bytes(&source->shape) &&
                          H5Tequal(type, H5T_NATIVE_FLOAT) > 0;

    h5_close(type);
    if (!is_plain)
        return 0;
    if (memory_reserve(&reading->plain, &reading->plain_capacity, reading->plain_count + 1,
                       sizeof plain, reading->error) < 0 ||
        (source->part.text[0] &&
         !(plain.part = text_format(reading->error, "%s", source->part.text))))
        return -1;
    reading->plain[reading->plain_count++] = plain;
    return 1;
}

static int read_source_range(void *context, size_t first, size_t count, void *values)
{
    const struct source *source = context;

    watchdog_progress();
    return h5_read_range(source->dataset, source->type, first, count, values);
}

static int read_extra(struct reading *reading, struct source *source, size_t count)
{
    struct extras *extras = &reading->target->extras;

    if (extras_put(extras, source->name, source->shape, NULL, reading->error) < 0)
        return -1;

    void *values = extras_find(extras, source->name)->values;
    if (read_source_range(source, 0, count, values) < 0)
        return -1;
    checksums_add(&reading->checksums, source->name, &source->shape, values);
    return 0;
}

static double bytes_in_file_of(hid_t dataset)
{
    const hid_t file = H5Iget_file_id(dataset);
    hsize_t bytes = 0;

    H5Fget_filesize(file, &bytes);
    h5_close(file);
    return (double)bytes;
}

static int read_dataset(struct reading *reading, struct source *source, bool in_file)
{
    const hid_t types[H5_KIND_COUNT] = {[H5_KIND_BYTE] = H5T_NATIVE_UINT8,
                                        [H5_KIND_INT64] = H5T_NATIVE_INT64,
                                        [H5_KIND_FLOAT] = H5T_NATIVE_FLOAT,
                                        [H5_KIND_DOUBLE] = H5T_NATIVE_DOUBLE};
    const char *name = source->name;
    double count;

    if (!find_shape(source->dataset, name, &source->shape, &count))
        return 0;
    if (count > MAX_COMPRESSION * bytes_in_file_of(source->dataset))
        return -1;

    source->type = types[source->shape.kind];
    if (text_starts_with(name, "model/")) {
        reading->summary->model_tensors++;
        reading->summary->model_values += (int64_t)count;
    }
    if (reading->target && !is_in_vector(name))
        return read_extra(reading, source, (size_t)count);

    struct stored_tensor stored = {.shape = source->shape};
    if ((size_t)snprintf(stored.name, sizeof stored.name, "%s", name) < sizeof stored.name) {
        take_tensor(&reading->missing, &stored);

        const int is_put_off = in_file ? put_off(reading, source, &stored) : 0;
        if (is_put_off != 0)
            return MIN_OF(is_put_off, 0);
    }

    if (!stored.values)
        return checksums_stream(&reading->checksums, name, &source->shape, read_source_range,
                                source);
    if (read_source_range(source, 0, (size_t)count, stored.values) < 0)
        return -1;
    settle(&reading->checksums, &stored, reading->filters[0]);
    return 0;
}

static herr_t visit(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    struct reading *reading = context;
    const hid_t object = H5Oopen(file, name, H5P_DEFAULT);
    const bool is_dataset = object >= 0 && H5Iget_type(object) == H5I_DATASET;
    struct source source = {.name = name};
    struct error error;

    h5_close(object);
    if (!is_dataset)
        return object < 0 ? -1 : 0;

    source.dataset = parts_open_dataset(file, reading->path, name, &source.part, &error);
    if (source.dataset < 0) {
        *reading->error = error;
        return -1;
    }

    const int result = read_dataset(reading, &source, link->type == H5L_TYPE_HARD);
    h5_close(source.dataset);
    return result;
}

/* The first part that does not hold what it is named for, or else the checkpoint's own file. */
static const char *find_damage(const struct reading *reading)
{
    for (size_t i = 0; i < reading->plain_count; i++) {
        const char *part = reading->plain[i].part;
        struct checksums checksums = {0};

        for (size_t other = 0; part && other < reading->plain_count; other++) {
            if (reading->plain[other].part && strcmp(reading->plain[other].part, part) == 0)
                checksums_merge(&checksums, &reading->plain[other].checksums);
        }
        if (part && !part_has_checksum(part, checksums.whole))
            return part;
    }
    return reading->path;
}

static int refuse_damage(const struct reading *reading)
{
    const char *damaged = find_damage(reading);
    const bool is_part = damaged != reading->path;

    return error_input(reading->error,
                       "%s is damaged: %s%s fails its checksum (if you changed it on purpose, "
                       "say so in h5py with file.attrs[\"" EDITED "\"] = 1)",
                       reading->path, is_part ? "its part " : "it", is_part ? damaged : "");
}

static int verify(const struct reading *reading, hid_t file)
{
    struct checksums checksums = reading->checksums;
    char actual[CHECKSUM_TEXT_BYTES];

    for (size_t i = 0; i < reading->plain_count; i++)
        checksums_merge(&checksums, &reading->plain[i].checksums);
    checksum_spell(checksums.model, reading->summary->header.digest);
    checksum_spell(checksums.whole, actual);
    if (H5Aexists(file, EDITED) > 0)
        return 0;

    char *stored = h5_get_text(file, "checksum", reading->error);
    int result = stored ? 0 : -1;
    if (stored && strcmp(actual, stored) != 0)
        result = refuse_damage(reading);
    free(stored);
    return result;
}

static void note_misfit(const struct reading *reading)
{
    struct checkpoint_target *target = reading->target;

    target->misfit[0] = '\0';
    if (reading->missing.count > 0)
        snprintf(target->misfit, sizeof target->misfit, "'/%s' is missing or has another shape",
                 reading->missing.items[0].name);
}

static int expect_tensors(struct reading *reading)
{
    const struct stored_list *list = &reading->missing;
    size_t largest = 0;

    if (stored_list(&reading->missing, &reading->target->arrays, reading->error) < 0)
        return -1;

    for (size_t i = 0; i < list->count; i++)
        largest = MAX_OF(largest, stored_filter_floats(list->items[i].tensor));
    for (int i = 0; i < READERS; i++) {
        reading->filters[i] = memory_allocate(largest, sizeof(float), reading->error);
        if (!reading->filters[i])
            return -1;
    }
    return 0;
}

static int read_config(hid_t file, struct checkpoint_summary *summary, struct error *error)
{
    if (h5_get_integer(file, "version", &summary->version, error) < 0)
        return -1;
    summary->config = h5_get_text(file, "config", error);
    return summary->config ? 0 : -1;
}

int checkpoint_identify(hid_t file, const char *path, struct checkpoint_identity *identity,
                        struct error *error)
{
    struct error ignored; /* an edit may have dropped it */
    char *checksum = h5_get_text(file, "checksum", &ignored);

    snprintf(identity->checksum, sizeof identity->checksum, "%s", checksum ? checksum : "");
    free(checksum);
    return path_absolute(&identity->path, path, error) < 0
               ? -1
               : h5_get_integer(file, "step", &identity->step, error);
}

static int read_file(struct reading *reading, hid_t file)
{
    struct error *error = reading->error;

    if (header_read(file, &reading->summary->header, error) < 0 ||
        (reading->target && expect_tensors(reading) < 0))
        return -1;

    error_describe(error, STINT_BAD_INPUT, "%s is damaged: its datasets cannot be read",
                   reading->path);
    if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit, reading) < 0 ||
        read_plain_tensors(reading, file) < 0 || verify(reading, file) < 0)
        return -1;

    if (reading->target) {
        note_misfit(reading);
        if (checkpoint_identify(file, reading->path, &reading->target->identity, error) < 0)
            return -1;
    }
    return read_config(file, reading->summary, error);
}

int checkpoint_load(const char *path, struct checkpoint_target *target,
                    struct checkpoint_summary *summary, struct error *error)
{
    struct reading reading = {.path = path, .target = target, .summary = summary, .error = error};

    *summary = (struct checkpoint_summary){0};
    if (target)
        extras_release(&target->extras);

    h5_lock();
    const hid_t file = h5_open_format(path, CHECKPOINT_FORMAT, CHECKPOINT_VERSION, error);
    const int result = file < 0 ? -1 : read_file(&reading, file);
    h5_close(file);
    h5_unlock();

    for (int i = 0; i < READERS; i++)
        free(reading.filters[i]);
    for (size_t i = 0; i < reading.plain_count; i++)
        free(reading.plain[i].part);
    free(reading.plain);
    free(reading.missing.items);
    return result;
}

int checkpoint_describe(const char *path, struct checkpoint_summary *summary, struct error *error)
{
    return checkpoint_load(path, NULL, summary, error);
}

int checkpoint_peek(const char *path, struct checkpoint_summary *summary, struct error *error)
{
    *summary = (struct checkpoint_summary){0};
    h5_lock();
    const hid_t file = h5_open_format(path, CHECKPOINT_FORMAT, CHECKPOINT_VERSION, error);
    const int result = file < 0 || header_read(file, &summary->header, error) < 0
                           ? -1
                           : read_config(file, summary, error);
    h5_close(file);
    h5_unlock();
    return result;
}

int checkpoint_read_header(const char *path, struct checkpoint_header *header, struct error *error)
{
    struct checkpoint_summary summary;
    const int result = checkpoint_peek(path, &summary, error);

    *header = summary.header;
    free(summary.config);
    return result;
}

bool checkpoint_is_one(const char *path, bool *newer)
{
    struct error error;
    int64_t version = 0;

    h5_lock();
    const hid_t file = h5_open_format(path, CHECKPOINT_FORMAT, INT_MAX, &error);
    *newer = file >= 0 && h5_get_integer(file, "version", &version, &error) == 0 &&
             version > CHECKPOINT_VERSION;
    h5_close(file);
    h5_unlock();
    return file >= 0 || h5_seal_check(path, CHECKPOINT_FORMAT) == H5_SEAL_BROKEN;
}
