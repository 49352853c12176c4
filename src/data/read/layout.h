/* How the values of a stored sample become height, width and channels. */
#ifndef STINT_DATA_READ_LAYOUT_H
#define STINT_DATA_READ_LAYOUT_H

#include "data/read/array.h"
#include "data/set_facts.h"

/* A sample's axes, as its writer sees them: without the one that counts samples. */
struct row_shape {
    int rank;
    int64_t extents[ARRAY_MAX_RANK];
};

enum {
    LAYOUT_MAX_USUAL_CHANNELS = 4
};

struct row_layout {
    int64_t extents[3];     /* height, width and channels */
    int64_t strides[3];     /* in values of a stored row */
    enum channels channels; /* where they are stored; CHANNELS_AUTO if they have no axis */
};

/* MATLAB's axes are `reversed`: its first runs fastest. */
struct row_shape row_shape_of(const struct array *array, bool reversed);
bool row_shape_equals(const struct row_shape *first, const struct row_shape *second);

struct row_shape_text {
    char text[24 * ARRAY_MAX_RANK];
};

struct row_shape_text row_shape_text(const struct row_shape *shape); /* 28 x 28 */

/* The value of the key `axes` that would read such samples as volumes. */
const char *row_shape_volume_axes(const struct row_shape *shape, bool reversed);

/* The message goes on from the dataset's name. */
int row_layout_make(struct row_layout *layout, const struct row_shape *stored, bool reversed,
                    const struct set_options *options, struct error *error);

/* Whether a sample of these two axes is narrow like a few sensors' readings, as pictures seldom
 * are. */
bool layout_may_be_signal(int64_t height, int64_t width);

/* The layout of a row of `values`. */
struct row_layout row_layout_flat(int64_t values);

/* Reads rows, each as height, width and channels. */
int row_layout_read(const struct row_layout *layout, const struct array_source *source,
                    int64_t first, int64_t rows, enum number_type type, void *values,
                    struct error *error);

#endif
