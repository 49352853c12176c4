#include "store/predictions/geometry.h"

#include "data/dense/dimensions.h"

#include <stdlib.h>

enum {
    MAX_ATTRIBUTE_BYTES = 4096
};

/* Those of fixed size. */
static bool copy_attribute(hid_t from, hid_t to, const char *name)
{
    if (H5Aexists(from, name) <= 0 || H5Aexists(to, name) > 0)
        return true;

    char bytes[MAX_ATTRIBUTE_BYTES];
    const hid_t attribute = H5Aopen(from, name, H5P_DEFAULT);
    const hid_t type = H5Aget_type(attribute);
    const hid_t space = H5Aget_space(attribute);
    const bool is_plain = H5Tget_class(type) == H5T_INTEGER || H5Tget_class(type) == H5T_FLOAT ||
                          (H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0);
    bool copied = true;

    if (is_plain && H5Aget_storage_size(attribute) <= sizeof bytes &&
        H5Aread(attribute, type, bytes) >= 0) {
        const hid_t copy = H5Acreate2(to, name, type, space, H5P_DEFAULT, H5P_DEFAULT);

        copied = H5Awrite(copy, type, bytes) >= 0;
        h5_close(copy);
    }
    h5_close(space);
    h5_close(type);
    h5_close(attribute);
    return copied;
}

static bool copy_attributes(hid_t from, hid_t to, const char *const *names)
{
    while (*names && copy_attribute(from, to, *names))
        names++;
    return !*names;
}

/* HDF5's dimension scales are marked by text that ends with a NUL. */
static bool mark_as_scale(hid_t dataset)
{
    static const char mark[] = "DIMENSION_SCALE";
    const hid_t type = H5Tcopy(H5T_C_S1);
    const hid_t space = H5Screate(H5S_SCALAR);

    H5Tset_size(type, sizeof mark);

    const hid_t attribute = H5Acreate2(dataset, "CLASS", type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool marked = H5Awrite(attribute, type, mark) >= 0;
    h5_close(attribute);
    h5_close(space);
    h5_close(type);
    return marked;
}

/* The coordinates of `scale`, or where that is -1, the numbers from 0. */
static bool write_scale(hid_t file, const char *name, hid_t scale, hsize_t extent)
{
    static const char *const names[] = {"NAME", "units",        "standard_name", "long_name",
                                        "axis", "scale_factor", "add_offset",    NULL};
    struct error ignored;
    double *values = memory_allocate(extent, sizeof *values, &ignored);

    for (hsize_t i = 0; values && i < extent; i++)
        values[i] = (double)i;

    bool written =
        values &&
        (scale < 0 || h5_read(scale, ".", H5T_NATIVE_DOUBLE, extent, values, &ignored) == 0) &&
        h5_write(file, name, H5T_NATIVE_DOUBLE, 1, &extent, values, &ignored) == 0;
    const hid_t copy = H5Dopen2(file, name, H5P_DEFAULT);

    written = written && mark_as_scale(copy) && (scale < 0 || copy_attributes(scale, copy, names));
    h5_close(copy);
    free(values);
    return written;
}

static bool attach_scales(hid_t file, hid_t dataset, const struct axes *axes, hid_t input,
                          const struct axes *input_axes)
{
    static const char *const names[] = {"sample", "step", "depth", "height", "width", "channel"};
    const hid_t stored = H5Dget_space(dataset);
    hsize_t extents[AXIS_COUNT];
    hobj_ref_t references[AXIS_COUNT];
    hvl_t lists[AXIS_COUNT];
    bool attached = H5Sget_simple_extent_dims(stored, extents, NULL) == axes->rank;

    for (int i = 0; attached && i < axes->rank; i++) {
        const enum axis axis = axes->order[i];
        const hid_t scale =
            AXES_OF_SPACE >> axis & 1 ? dimensions_open_scale(input, input_axes, axis) : -1;
        struct path own = {""};

        H5Iget_name(scale, own.text, sizeof own.text);

        const char *name = own.text[0] && !h5_exists(file, path_name(own.text))
                               ? path_name(own.text)
                               : names[axis];
        attached = write_scale(file, name, scale, extents[i]) &&
                   H5Rcreate(&references[i], file, name, H5R_OBJECT, -1) >= 0;
        lists[i] = (hvl_t){1, &references[i]};
        h5_close(scale);
    }

    const hid_t type = H5Tvlen_create(H5T_STD_REF_OBJ);
    const hid_t space = H5Screate_simple(1, (hsize_t[]){(hsize_t)axes->rank}, NULL);
    const hid_t attribute =
        H5Acreate2(dataset, DIMENSION_LIST, type, space, H5P_DEFAULT, H5P_DEFAULT);

    attached = attached && H5Awrite(attribute, type, lists) >= 0;
    h5_close(attribute);
    h5_close(space);
    h5_close(type);
    h5_close(stored);
    return attached;
}

bool geometry_copy(hid_t file, hid_t dataset, const struct axes *axes,
                   const struct volume_origin *origin, bool has_scales)
{
    static const char *const names[] = {"spacing", "origin",     "direction",  "affine",
                                        "offset",  "resolution", "voxel_size", "element_size_um",
                                        "pixdim",  NULL};
    struct error ignored;
    const hid_t source = h5_open(origin->path, &ignored);
    const hid_t input = H5Dopen2(source, origin->dataset, H5P_DEFAULT);
    const hid_t group = H5Gopen2(source, path_folder(origin->dataset).text, H5P_DEFAULT);
    const bool copied = input >= 0 && copy_attributes(input, dataset, names) &&
                        copy_attributes(group, dataset, names) &&
                        (!has_scales || H5Aexists(input, DIMENSION_LIST) <= 0 ||
                         attach_scales(file, dataset, axes, input, &origin->axes));

    h5_close(group);
    h5_close(input);
    h5_close(source);
    return copied;
}
