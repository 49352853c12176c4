/* Reads checkpoints. The seal vouches for a file's structure and attributes, and the attribute
 * `checksum` for its datasets. The latter outlasts a tool that rewrites the file, such as h5repack.
 */
#include "store/checkpoint.h"

#include "base/h5_seal.h"
#include "base/text.h"
#include "cluster/watchdog.h"
#include "store/checkpoint_parts.h"
#include "store/checksum.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An attribute by which a user vouches for a change. Adding it also lengthens the file, which
 * voids the seal. */
#define EDITED "edited"

#define MOST_COMPRESSION 1032.0 /* deflate's */

struct reading {
    const char *path;
    struct checkpoint_target *target;
    struct checkpoint_summary *summary;
    struct parts missing;
    struct checksums checksums;
    hsize_t file_bytes;
    void *scratch;
    size_t scratch_capacity;
    struct error *error;
};

static bool is_in_vector(const char *name)
{
    return text_starts_with(name, "model/") || text_starts_with(name, "ema/") ||
           text_starts_with(name, "optimizer/");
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
    for (int axis = 0; axis < MIN_OF(shape->rank, H5_SHAPE_MOST_AXES); axis++) {
        shape->extents[axis] = extents[axis];
        *count *= (double)extents[axis];
    }
    return (class == H5T_FLOAT || class == H5T_INTEGER) && shape->rank >= 0 &&
           shape->rank <= H5_SHAPE_MOST_AXES;
}

/* Takes it off the list, if it is wanted in that shape. */
static bool take_part(struct parts *missing, const char *name, const struct h5_shape *shape,
                      struct part *part)
{
    for (size_t i = 0; i < missing->count; i++) {
        if (strcmp(missing->items[i].name, name) != 0 ||
            memcmp(&missing->items[i].shape, shape, sizeof *shape) != 0)
            continue;
        *part = missing->items[i];
        missing->items[i] = missing->items[--missing->count];
        return true;
    }
    return false;
}

/* Where a dataset's values are to be read to. */
static void *find_room(struct reading *reading, const char *name, const struct h5_shape *shape,
                       const struct part *part)
{
    if (part && part_in_place(part))
        return part_in_place(part);

    if (reading->target && !is_in_vector(name)) {
        struct extras *extras = &reading->target->extras;

        return extras_put(extras, name, *shape, NULL, reading->error) < 0
                   ? NULL
                   : extras_find(extras, name)->values;
    }
    return memory_reserve(&reading->scratch, &reading->scratch_capacity, h5_shape_bytes(shape) + 1,
                          1, reading->error) < 0
               ? NULL
               : reading->scratch;
}

static int read_dataset(struct reading *reading, hid_t dataset, const char *name)
{
    const hid_t types[H5_KIND_COUNT] = {[H5_KIND_BYTE] = H5T_NATIVE_UINT8,
                                        [H5_KIND_INT64] = H5T_NATIVE_INT64,
                                        [H5_KIND_FLOAT] = H5T_NATIVE_FLOAT,
                                        [H5_KIND_DOUBLE] = H5T_NATIVE_DOUBLE};
    struct h5_shape shape;
    struct part part;
    double count;

    if (!find_shape(dataset, name, &shape, &count))
        return 0;
    if (count > MOST_COMPRESSION * (double)reading->file_bytes)
        return -1;

    const bool wanted = take_part(&reading->missing, name, &shape, &part);
    void *values = find_room(reading, name, &shape, wanted ? &part : NULL);
    if (!values || H5Dread(dataset, types[shape.kind], H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
        return -1;

    watchdog_progress();
    checksums_add(&reading->checksums, name, &shape, values);
    if (wanted && !part_in_place(&part))
        tensor_import(part.tensor, values, part.vector);
    if (text_starts_with(name, "model/")) {
        reading->summary->model_tensors++;
        reading->summary->model_values += (int64_t)count;
    }
    return 0;
}

static herr_t visit(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    const hid_t object = H5Oopen(file, name, H5P_DEFAULT);
    int result = object < 0 ? -1 : 0;

    (void)link;
    if (result == 0 && H5Iget_type(object) == H5I_DATASET)
        result = read_dataset(context, object, name);
    h5_close(object);
    return result;
}

static int verify(const struct reading *reading, hid_t file)
{
    char actual[CHECKSUM_TEXT_BYTES];

    checksum_spell(reading->checksums.model, reading->summary->header.digest);
    checksum_spell(reading->checksums.whole, actual);
    if (H5Aexists(file, EDITED) > 0)
        return 0;

    char *stored = h5_get_text(file, "checksum", reading->error);
    int result = stored ? 0 : -1;
    if (stored && strcmp(actual, stored) != 0)
        result = error_input(reading->error,
                             "%s is damaged: it fails its checksum (if you changed it on purpose, "
                             "say so in h5py with file.attrs[\"" EDITED "\"] = 1)",
                             reading->path);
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

static int read_file(struct reading *reading, hid_t file)
{
    struct error *error = reading->error;

    if (position_read(file, &reading->summary->header, error) < 0 ||
        (reading->target && parts_list(&reading->missing, &reading->target->arrays, error) < 0))
        return -1;

    H5Fget_filesize(file, &reading->file_bytes);
    error_describe(error, STINT_BAD_INPUT, "%s is damaged: its datasets cannot be read",
                   reading->path);
    if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, visit, reading) < 0 ||
        verify(reading, file) < 0)
        return -1;

    if (reading->target)
        note_misfit(reading);
    reading->summary->config = h5_get_text(file, "config", error);
    return reading->summary->config ? 0 : -1;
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

    free(reading.missing.items);
    free(reading.scratch);
    return result;
}

int checkpoint_describe(const char *path, struct checkpoint_summary *summary, struct error *error)
{
    return checkpoint_load(path, NULL, summary, error);
}

int checkpoint_read_header(const char *path, struct checkpoint_header *header, struct error *error)
{
    h5_lock();
    const hid_t file = h5_open_format(path, CHECKPOINT_FORMAT, CHECKPOINT_VERSION, error);
    const int result = file < 0 ? -1 : position_read(file, header, error);
    h5_close(file);
    h5_unlock();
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
