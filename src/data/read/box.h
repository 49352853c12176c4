/* Boxes: blocks of an array. In memory a box's values lie with the last axis running fastest. */
#ifndef STINT_DATA_READ_BOX_H
#define STINT_DATA_READ_BOX_H

#include "data/read/array.h"

struct array_box {
    hsize_t start[ARRAY_MAX_RANK];
    hsize_t count[ARRAY_MAX_RANK];
};

struct array_box box_of_rows(const struct array *array, int64_t first, int64_t rows);

/* A box from the corner of the first chunk that `box` touches, through which box_advance() moves
 * that chunk. What is not chunked counts as one. */
struct array_box box_of_chunks(const struct array *array, const struct array_box *box,
                               struct array_box *first);

size_t box_values(const struct array_box *box, int rank);

/* How many values come before a point of the box. */
size_t box_place(const struct array_box *box, const hsize_t *point, int rank);

/* Of two boxes that do overlap. */
struct array_box box_overlap(const struct array_box *first, const struct array_box *second,
                             int rank);

/* Moves a point through the box's first `axes` axes, by `steps` or by ones. False past the end. */
bool box_advance(const struct array_box *box, const hsize_t *steps, hsize_t *point, int axes);

/* Through HDF5, whose lock the caller holds. Returns 0 or -1. */
int box_read(hid_t dataset, const struct array_box *box, int rank, hid_t type, void *values);

#endif
