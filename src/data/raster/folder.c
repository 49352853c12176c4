#include "data/raster/folder.h"

#include "base/memory.h"
#include "data/pack/tree.h"
#include "data/raster/geometry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void raster_folder_clear(struct raster_folder *folder)
{
    names_clear(&folder->names);
    names_clear(&folder->files);
}

/* `stems` has the earlier files' names without their endings. */
static int add_file(struct raster_folder *folder, struct name_list *stems, const char *name,
                    struct error *error)
{
    struct path stem;
    size_t length;

    if (!raster_format_of_name(name, &length))
        return 0;
    if (path_format(&stem, error, "%.*s", (int)length, name) < 0)
        return -1;

    const int64_t twin = names_find(stems, stem.text);
    if (twin >= 0)
        return error_input(error, "%s has both %s and %s, which name the same sample; remove one",
                           folder->root, folder->files.items[twin], name);
    if (names_add(stems, stem.text, error) < 0 || names_add(&folder->files, name, error) < 0)
        return -1;
    return names_add(&folder->names, name, error);
}

int raster_folder_list(struct raster_folder *folder, const char *root, struct error *error)
{
    struct name_list found = {0};
    struct name_list stems = {0};
    int result = tree_walk(root, "", &found, error);

    *folder = (struct raster_folder){.root = root, .files_each = 1};
    for (size_t i = 0; result == 0 && i < found.count; i++)
        result = add_file(folder, &stems, found.items[i], error);
    if (result == 0 && folder->files.count == 0)
        result = error_input(error, "%s holds no PNG, JPEG, TIFF, NIfTI or .npy file", root);

    names_clear(&found);
    names_clear(&stems);
    return result;
}

/* The length of what comes before _0000 or the like, if the name has that number, else 0. */
static size_t case_length(const char *name, size_t number)
{
    char suffix[24];
    size_t stem;

    raster_format_of_name(name, &stem);
    const size_t length = (size_t)snprintf(suffix, sizeof suffix, "_%04zu", number);
    return stem > length && memcmp(name + stem - length, suffix, length) == 0 ? stem - length : 0;
}

/* How many files from `first` on are the channels of one case. */
static size_t count_channel_files(const struct name_list *files, size_t first)
{
    const size_t length = case_length(files->items[first], 0);
    size_t count = 0;

    while (length > 0 && first + count < files->count &&
           case_length(files->items[first + count], count) == length &&
           memcmp(files->items[first], files->items[first + count], length) == 0)
        count++;
    return count;
}

static int file_path(const struct raster_folder *folder, size_t file, struct path *path,
                     struct error *error)
{
    return path_format(path, error, "%s/%s", folder->root, folder->files.items[file]);
}

static int name_cases(struct raster_folder *folder, size_t each, struct error *error)
{
    names_clear(&folder->names);
    folder->files_each = (int)each;

    for (size_t file = 0; file < folder->files.count; file += each) {
        const char *first = folder->files.items[file];
        const size_t length = case_length(first, 0);
        struct path name;

        if (path_format(&name, error, "%.*s%s", (int)length, first,
                        first + length + strlen("_0000")) < 0 ||
            names_add(&folder->names, name.text, error) < 0)
            return -1;
    }
    return 1;
}

int raster_folder_join_channels(struct raster_folder *folder, int channels, struct error *error)
{
    const struct name_list *files = &folder->files;
    const size_t each = count_channel_files(files, 0);
    struct raster first;
    struct path path;
    size_t stem;

    if (each < 2 || each > RASTER_MAX_CHANNELS)
        return 0;
    if (channels > 0) {
        if (channels % each != 0)
            return 0;

        /* Told to expect one channel, a colour picture would agree. */
        const bool is_npy = raster_format_of_name(files->items[0], &stem) == RASTER_NPY;
        const struct raster_hint hint = {.channels = is_npy ? channels / (int)each : 0};
        if (file_path(folder, 0, &path, error) < 0 ||
            raster_describe(&first, path.text, &hint, error) < 0)
            return -1;

        const bool adds_up = first.channels * (int)each == channels;
        raster_clear(&first);
        if (!adds_up)
            return 0;
    }

    for (size_t file = each; file < files->count; file += each) {
        if (count_channel_files(files, file) != each)
            return error_input(error,
                               "%s has %zu files, one for each channel, from %s on, but %zu from "
                               "%s on; every case needs the same channels",
                               folder->root, each, files->items[0],
                               count_channel_files(files, file), files->items[file]);
    }
    return name_cases(folder, each, error);
}

/* Writes the channels of `part` into their places in `whole`, converting them if need be. */
static void place_channels(struct raster *whole, const struct raster *part, int first)
{
    const struct number_format format = {.type = part->type};
    const size_t part_bytes = number_bytes(part->type) * (size_t)part->channels;
    const size_t each = number_bytes(whole->type);

    for (int64_t voxel = 0; voxel < raster_voxels(whole); voxel++)
        number_convert(&format, (const uint8_t *)part->values + voxel * part_bytes,
                       (size_t)part->channels, whole->type,
                       (uint8_t *)whole->values + (voxel * whole->channels + first) * each);
}

/* Files of different types give floats. */
static int describe_case(const struct raster_folder *folder, size_t first,
                         const struct raster_hint *hint, struct raster *whole, struct error *error)
{
    struct path first_path;
    struct path path;

    if (file_path(folder, first, &first_path, error) < 0 ||
        raster_describe(whole, first_path.text, hint, error) < 0)
        return -1;

    for (int i = 1; i < folder->files_each; i++) {
        struct raster part;

        if (file_path(folder, first + i, &path, error) < 0 ||
            raster_describe(&part, path.text, hint, error) < 0)
            return -1;

        const int result = raster_check_aligned(whole, first_path.text, &part, path.text, error);
        whole->channels += part.channels;
        whole->type = part.type == whole->type ? part.type : NUMBER_F32;
        raster_clear(&part);
        if (result < 0)
            return -1;
    }
    if (whole->channels > RASTER_MAX_CHANNELS ||
        raster_voxels(whole) * whole->channels > RASTER_MAX_VALUES)
        return error_input(error,
                           "%s and the other channels of its case are too large together; cut "
                           "them into tiles",
                           first_path.text);
    return 0;
}

static int read_case(const struct raster_folder *folder, size_t first,
                     const struct raster_hint *hint, struct raster *whole, struct error *error)
{
    int filled = 0;

    whole->values = memory_allocate((size_t)(raster_voxels(whole) * whole->channels),
                                    number_bytes(whole->type), error);
    for (int i = 0; whole->values && i < folder->files_each; i++) {
        struct raster part;
        struct path path;

        if (file_path(folder, first + i, &path, error) < 0 ||
            raster_read(&part, path.text, hint, error) < 0)
            return -1;

        const bool fits = raster_voxels(&part) == raster_voxels(whole) &&
                          filled + part.channels <= whole->channels &&
                          (part.type == whole->type || whole->type == NUMBER_F32);
        if (fits)
            place_channels(whole, &part, filled);
        filled += part.channels;
        raster_clear(&part);
        if (!fits)
            return error_input(error, "%s changed while it was read", path.text);
    }
    return whole->values ? 0 : -1;
}

static int get_sample(const struct raster_folder *folder, size_t sample, bool wants_values,
                      const struct raster_hint *given, struct raster *raster, struct error *error)
{
    struct raster_hint hint = given ? *given : (struct raster_hint){0};
    const size_t first = sample * (size_t)folder->files_each;
    struct path path;

    *raster = (struct raster){0};
    if (folder->files_each == 1)
        return file_path(folder, first, &path, error) < 0
                   ? -1
                   : (wants_values ? raster_read : raster_describe)(raster, path.text, &hint,
                                                                    error);

    hint.channels = hint.channels % folder->files_each ? 0 : hint.channels / folder->files_each;
    if (describe_case(folder, first, &hint, raster, error) == 0 &&
        (!wants_values || read_case(folder, first, &hint, raster, error) == 0))
        return 0;
    raster_clear(raster);
    return -1;
}

int raster_folder_read(const struct raster_folder *folder, size_t sample,
                       const struct raster_hint *hint, struct raster *raster, struct error *error)
{
    return get_sample(folder, sample, true, hint, raster, error);
}

int raster_folder_describe(const struct raster_folder *folder, size_t sample,
                           const struct raster_hint *hint, struct raster *raster,
                           struct error *error)
{
    return get_sample(folder, sample, false, hint, raster, error);
}
