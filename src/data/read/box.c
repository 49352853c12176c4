#include "data/read/box.h"

#include "base/memory.h"

struct array_box box_of_rows(const struct array *array, int64_t first, int64_t rows)
{
    struct array_box box = {0};

    for (int axis = 0; axis < array->rank; axis++)
        box.count[axis] = (hsize_t)array->extents[axis];
    box.start[array->row_axis] = (hsize_t)first;
    box.count[array->row_axis] = (hsize_t)rows;
    return box;
}

struct array_box box_of_chunks(const struct array *array, const struct array_box *box,
                               struct array_box *first)
{
    struct array_box all = *box;

    *first = *box;
    for (int axis = 0; axis < array->rank && array->chunk[axis] > 0; axis++) {
        const hsize_t before = box->start[axis] % (hsize_t)array->chunk[axis];

        first->start[axis] -= before;
        first->count[axis] = (hsize_t)array->chunk[axis];
        all.start[axis] -= before;
        all.count[axis] += before;
    }
    return all;
}

size_t box_values(const struct array_box *box, int rank)
{
    size_t values = 1;

    for (int axis = 0; axis < rank; axis++)
        values *= box->count[axis];
    return values;
}

size_t box_place(const struct array_box *box, const hsize_t *point, int rank)
{
    size_t place = 0;

    for (int axis = 0; axis < rank; axis++)
        place = place * box->count[axis] + point[axis] - box->start[axis];
    return place;
}

struct array_box box_overlap(const struct array_box *first, const struct array_box *second,
                             int rank)
{
    struct array_box both = {0};

    for (int axis = 0; axis < rank; axis++) {
        const hsize_t first_end = first->start[axis] + first->count[axis];
        const hsize_t second_end = second->start[axis] + second->count[axis];

        both.start[axis] = MAX_OF(first->start[axis], second->start[axis]);
        both.count[axis] = MIN_OF(first_end, second_end) - both.start[axis];
    }
    return both;
}

bool box_advance(const struct array_box *box, const hsize_t *steps, hsize_t *point, int axes)
{
    for (int axis = axes - 1; axis >= 0; axis--) {
        point[axis] += steps ? steps[axis] : 1;
        if (point[axis] < box->start[axis] + box->count[axis])
            return true;
        point[axis] = box->start[axis];
    }
    return false;
}

int box_read(hid_t dataset, const struct array_box *box, int rank, hid_t type, void *values)
{
    const hid_t in_file = H5Dget_space(dataset);
    const hid_t in_memory = H5Screate_simple(rank, box->count, NULL);
    const bool read =
        (H5Sget_simple_extent_type(in_file) == H5S_SCALAR ||
         H5Sselect_hyperslab(in_file, H5S_SELECT_SET, box->start, NULL, box->count, NULL) >= 0) &&
        H5Dread(dataset, type, in_memory, in_file, H5P_DEFAULT, values) >= 0;

    h5_close(in_memory);
    h5_close(in_file);
    return read ? 0 : -1;
}
