#include "data/pack/pair_shard.h"

#include "base/memory.h"
#include "data/pack/checksum.h"
#include "data/shard.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    PAIR_SHARD_VERSION = 3,
    MAX_CONTIGUOUS_VALUES = 1 << 21,
    MAX_CHUNK_VALUES = 1 << 20
};

static const char *const DATASETS[] = {"image", "mask", "geometry"};

hid_t pair_shard_create(int rank, enum target_kind kind, struct error *error)
{
    const char *axes = &"DHWC"[3 - rank];
    const hid_t file = h5_create(SHARD_FORMAT, PAIR_SHARD_VERSION, error);
    char target_axes[5] = "";

    memcpy(target_axes, axes, (size_t)rank + (kind == TARGET_REAL));
    if (file >= 0 && (h5_set_text(file, "target", target_kind_names[kind], error) < 0 ||
                      h5_set_text(file, "axes", axes, error) < 0 ||
                      h5_set_text(file, "target_axes", target_axes, error) < 0)) {
        h5_close(file);
        return -1;
    }
    return file;
}

/* The caller closes it. */
static hid_t type_of(enum number_type type)
{
    const hid_t types[] = {
        [NUMBER_U8] = H5T_NATIVE_UINT8,   [NUMBER_U16] = H5T_NATIVE_UINT16,
        [NUMBER_U32] = H5T_NATIVE_UINT32, [NUMBER_U64] = H5T_NATIVE_UINT64,
        [NUMBER_I8] = H5T_NATIVE_INT8,    [NUMBER_I16] = H5T_NATIVE_INT16,
        [NUMBER_I32] = H5T_NATIVE_INT32,  [NUMBER_I64] = H5T_NATIVE_INT64,
        [NUMBER_F16] = H5T_NATIVE_FLOAT,  [NUMBER_F32] = H5T_NATIVE_FLOAT,
        [NUMBER_F64] = H5T_NATIVE_DOUBLE,
    };
    const hid_t copy = H5Tcopy(types[type]);

    /* HDF5 before 1.14 has no name for IEEE's float16. */
    if (type == NUMBER_F16) {
        H5Tset_fields(copy, 15, 10, 5, 0, 10);
        H5Tset_size(copy, 2);
        H5Tset_ebias(copy, 15);
    }
    return copy;
}

/* Chunks have all channels, and divide each side evenly so that little of the last is padding. */
static void plan_chunks(const struct raster *raster, hsize_t *chunk)
{
    static const int64_t usual[3][3] = {{1, 1, 65536}, {1, 256, 256}, {32, 64, 64}};
    const int rank = raster->rank;
    int64_t sides[3];

    memcpy(sides, usual[rank - 1], sizeof sides);
    while (sides[0] * sides[1] * sides[2] * raster->channels > MAX_CHUNK_VALUES)
        sides[sides[2] > sides[1] ? 2 : sides[1] > sides[0]] /= 2;

    for (int axis = 3 - rank; axis < 3; axis++) {
        const int64_t count = DIVIDE_UP(raster->sides[axis], sides[axis]);

        *chunk++ = (hsize_t)DIVIDE_UP(raster->sides[axis], count);
    }
    *chunk = (hsize_t)raster->channels;
}

static bool write_chunks(hid_t file, const char *name, hid_t type, int rank, const hsize_t *extents,
                         const struct raster *raster)
{
    const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    const hid_t space = H5Screate_simple(rank, extents, NULL);
    hsize_t chunk[4];

    plan_chunks(raster, chunk);
    H5Pset_chunk(creation, rank, chunk);
    /* The same values must give the same bytes, in the padding too. */
    H5Pset_fill_time(creation, H5D_FILL_TIME_ALLOC);
    H5Pset_obj_track_times(creation, false);

    const hid_t dataset = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    const bool written =
        H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, raster->values) >= 0;

    h5_close(dataset);
    h5_close(space);
    h5_close(creation);
    return written;
}

static int write_raster(hid_t file, const char *name, const struct raster *raster,
                        bool with_channels, struct error *error)
{
    const int rank = raster->rank + with_channels;
    const hid_t type = type_of(raster->type);
    hsize_t extents[4];
    int result = 0;

    for (int axis = 0; axis < raster->rank; axis++)
        extents[axis] = (hsize_t)raster->sides[3 - raster->rank + axis];
    extents[raster->rank] = (hsize_t)raster->channels;

    if (raster_voxels(raster) * raster->channels <= MAX_CONTIGUOUS_VALUES)
        result = h5_write(file, name, type, rank, extents, raster->values, error);
    else if (!write_chunks(file, name, type, rank, extents, raster))
        result = error_failure(error, "out of memory while building a shard");
    h5_close(type);
    return result;
}

int pair_shard_add(hid_t file, int64_t index, const char *name, const struct raster *image,
                   const struct raster *mask, enum target_kind kind, struct error *error)
{
    const hsize_t geometry_size = image->geometry.size;
    char paths[COUNT_OF(DATASETS)][48];
    char group_name[24];

    snprintf(group_name, sizeof group_name, "%09" PRId64, index);
    for (size_t i = 0; i < COUNT_OF(DATASETS); i++)
        snprintf(paths[i], sizeof paths[i], "%s/%s", group_name, DATASETS[i]);

    /* The first makes the group. */
    if (h5_write(file, paths[2], H5T_NATIVE_UINT8, 1, &geometry_size, image->geometry.bytes,
                 error) < 0 ||
        write_raster(file, paths[0], image, true, error) < 0 ||
        write_raster(file, paths[1], mask, kind == TARGET_REAL, error) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(DATASETS); i++) {
        if (checksum_attach(file, paths[i], error) < 0)
            return -1;
    }

    const hid_t group = H5Gopen2(file, group_name, H5P_DEFAULT);
    const int result = h5_set_text(group, "name", name, error);
    h5_close(group);
    return result;
}

static herr_t verify_pair(hid_t file, const char *group, const H5L_info_t *link, void *error)
{
    (void)link;
    for (size_t i = 0; i < COUNT_OF(DATASETS); i++) {
        struct path name;

        if (path_format(&name, error, "%s/%s", group, DATASETS[i]) < 0 ||
            checksum_verify(file, name.text, error) < 0)
            return 1;
    }
    return 0;
}

int pair_shard_verify(hid_t file, struct error *error)
{
    const herr_t result = H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, NULL, verify_pair, error);

    if (result < 0)
        return error_input(error, "its list of samples cannot be read");
    return result == 0 ? 0 : -1;
}
