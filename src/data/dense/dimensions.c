#include "data/dense/dimensions.h"

#include "base/file.h"
#include "data/schema.h"

#include <string.h>

_Static_assert((int)SET_MAX_AXES == (int)AXIS_COUNT, "each axis has a dimension");

hid_t dimensions_open_scale(hid_t dataset, const struct axes *axes, enum axis axis)
{
    const hid_t attribute = H5Aopen(dataset, DIMENSION_LIST, H5P_DEFAULT);
    const hid_t space = H5Aget_space(attribute);
    const hid_t type = H5Tvlen_create(H5T_STD_REF_OBJ);
    const int stored = axes_find(axes, axis);
    hvl_t lists[AXIS_COUNT] = {{0}};
    hid_t scale = -1;

    if (stored >= 0 && H5Sget_simple_extent_npoints(space) == axes->rank &&
        H5Aread(attribute, type, lists) >= 0 && lists[stored].len > 0)
        scale = H5Rdereference2(dataset, H5P_DEFAULT, H5R_OBJECT, lists[stored].p);
    for (int i = 0; i < axes->rank; i++)
        H5free_memory(lists[i].p);
    h5_close(type);
    h5_close(space);
    h5_close(attribute);
    return scale;
}

/* Empty if it has none, or one that xarray or netCDF made up. */
static struct dimension dimension_of(hid_t dataset, const struct axes *axes, enum axis axis)
{
    const hid_t scale = dimensions_open_scale(dataset, axes, axis);
    struct dimension dimension = {""};
    struct path path = {""};

    H5Iget_name(scale, path.text, sizeof path.text);
    h5_close(scale);

    const char *name = path_name(path.text);
    if (strlen(name) < sizeof dimension.name && !text_starts_with(name, "dim_") &&
        !text_starts_with(name, "phony_dim_"))
        memcpy(dimension.name, name, strlen(name));
    return dimension;
}

/* The other axis that has that dimension, or AXIS_COUNT. */
static enum axis find_other(const struct dimension *known, const char *name, enum axis axis)
{
    enum axis other = AXIS_N;

    if (!name[0] || strcmp(known[axis].name, name) == 0)
        return AXIS_COUNT;
    while (other < AXIS_COUNT && strcmp(known[other].name, name) != 0)
        other++;
    return other;
}

static int check_array(struct dense_index *index, const struct dense_array *array, hid_t dataset,
                       bool is_input, struct error *error)
{
    const struct catalog *catalog = &index->catalog;
    struct dimension *own = index->catalog.summary.facts.dimensions;
    struct dimension found[AXIS_COUNT];

    for (enum axis axis = AXIS_N; axis < AXIS_COUNT; axis++) {
        found[axis] = dimension_of(dataset, &array->axes, axis);

        const char *name = found[axis].name;
        const bool is_unlike_training =
            catalog->schema &&
            find_other(catalog->schema->facts.dimensions, name, axis) < AXIS_COUNT;

        if (is_unlike_training || find_other(own, name, axis) < AXIS_COUNT)
            return error_input(
                error,
                "%s, taken as %s, has the dimension '%s' along another axis than %s; "
                "store all in one order, or give each its own in %s.%s",
                index->text + array->name, axes_text(&array->axes).text, name,
                is_unlike_training ? "the training set" : "the set's other datasets",
                catalog->options.key, is_input ? "axes" : "target_axes");
    }
    for (enum axis axis = AXIS_N; axis < AXIS_COUNT; axis++) {
        if (!own[axis].name[0])
            own[axis] = found[axis];
    }
    return 0;
}

int dimensions_check(struct dense_index *index, const struct dense_block *block, size_t inputs,
                     hid_t file, struct error *error)
{
    int result = 0;

    for (size_t i = block->arrays; result == 0 && i < index->array_count; i++) {
        const hid_t dataset = H5Dopen2(file, index->text + index->arrays[i].name, H5P_DEFAULT);

        if (H5Aexists(dataset, DIMENSION_LIST) > 0)
            result =
                check_array(index, &index->arrays[i], dataset, i - block->arrays < inputs, error);
        h5_close(dataset);
    }
    return result;
}
