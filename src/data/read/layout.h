/* How the values of a stored sample become height, width and channels. */
#ifndef STINT_DATA_READ_LAYOUT_H
#define STINT_DATA_READ_LAYOUT_H

#include "data/read/array.h"
#include "data/set.h"

/* A sample's axes, as its writer sees them: without the one that counts samples. */
struct shape {
    int rank;
    int64_t extents[ARRAY_MOST_RANK];
};

struct layout {
    int64_t extents[3]; /* height, width and channels */
    int64_t strides[3]; /* in values of a stored row */
};

/* MATLAB's axes are `reversed`: its first runs fastest. */
struct shape shape_of_row(const struct array *array, bool reversed);
int64_t shape_values(const struct shape *shape);
bool shape_equals(const struct shape *first, const struct shape *second);

struct shape_text {
    char text[24 * ARRAY_MOST_RANK];
};

struct shape_text shape_text(const struct shape *shape); /* 28 x 28 */

/* The message goes on from the dataset's name. */
int layout_make(struct layout *layout, const struct shape *stored, bool reversed,
                const struct set_options *options, struct error *error);

/* The layout of a row of `values`. */
struct layout layout_flat(int64_t values);

/* Reads rows, each as height, width and channels. */
int layout_read(const struct layout *layout, const struct array_source *source, int64_t first,
                int64_t rows, enum number_type type, void *values, struct error *error);

#endif
