#include "data/read/layout.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct row_shape row_shape_of(const struct array *array, bool reversed)
{
    struct row_shape shape = {0};

    for (int i = 0; i < array->rank; i++) {
        const int axis = reversed ? array->rank - 1 - i : i;

        if (axis != array->row_axis)
            shape.extents[shape.rank++] = array->extents[axis];
    }
    return shape;
}

static int64_t row_shape_values(const struct row_shape *shape)
{
    int64_t values = 1;

    for (int axis = 0; axis < shape->rank; axis++) {
        if (__builtin_mul_overflow(values, shape->extents[axis], &values))
            return INT64_MAX;
    }
    return values;
}

bool row_shape_equals(const struct row_shape *first, const struct row_shape *second)
{
    return first->rank == second->rank &&
           memcmp(first->extents, second->extents, first->rank * sizeof *first->extents) == 0;
}

struct row_shape_text row_shape_text(const struct row_shape *shape)
{
    struct row_shape_text text = {"1"};
    size_t used = 0;

    for (int axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(text.text + used, sizeof text.text - used, "%s%" PRId64,
                                 axis > 0 ? " x " : "", shape->extents[axis]);
    return text;
}

const char *row_shape_volume_axes(const struct row_shape *shape, bool reversed)
{
    if (shape->rank <= 3)
        return "NDHW";
    if (shape->rank > 4)
        return "NTCDHW";
    return (shape->extents[0] <= shape->extents[3]) != reversed ? "NCDHW" : "NDHWC";
}

struct row_layout row_layout_flat(int64_t values)
{
    return (struct row_layout){.extents = {1, 1, values}, .strides = {0, 0, 1}};
}

static int apply_shape(struct row_shape *shape, const struct set_options *options,
                       struct error *error)
{
    struct row_shape given = {.rank = (int)options->shape_rank};

    if (options->shape_rank > 3)
        return error_input(error,
                           "cannot take the %zu axes of %s.shape; give at most 3, for one "
                           "sample",
                           options->shape_rank, options->key);

    for (int axis = 0; axis < given.rank; axis++)
        given.extents[axis] = (int64_t)options->shape[axis];
    if (row_shape_values(&given) != row_shape_values(shape))
        return error_input(error,
                           "has %" PRId64 " values in a sample, but %s.shape is %s, which makes "
                           "%" PRId64,
                           row_shape_values(shape), options->key, row_shape_text(&given).text,
                           row_shape_values(&given));
    *shape = given;
    return 0;
}

static void drop_spare_axes(struct row_shape *shape)
{
    for (int axis = 0; axis < shape->rank && shape->rank > 3;) {
        if (shape->extents[axis] == 1)
            memmove(&shape->extents[axis], &shape->extents[axis + 1],
                    (size_t)(--shape->rank - axis) * sizeof *shape->extents);
        else
            axis++;
    }
}

static void insert_axis(struct row_shape *shape, int axis)
{
    memmove(&shape->extents[axis + 1], &shape->extents[axis],
            (size_t)(shape->rank++ - axis) * sizeof *shape->extents);
    shape->extents[axis] = 1;
}

/* Channels are few, or else they are what is left beside a square. */
static enum channels find_channels(const int64_t *extents)
{
    if (extents[0] == extents[1] && extents[0] == 1)
        return CHANNELS_LAST;
    if (extents[2] <= LAYOUT_MAX_USUAL_CHANNELS && extents[0] > LAYOUT_MAX_USUAL_CHANNELS)
        return CHANNELS_LAST;
    if (extents[0] <= LAYOUT_MAX_USUAL_CHANNELS && extents[2] > LAYOUT_MAX_USUAL_CHANNELS)
        return CHANNELS_FIRST;
    if (extents[0] == extents[1] || extents[2] == 1)
        return CHANNELS_LAST;
    return extents[1] == extents[2] || extents[0] == 1 ? CHANNELS_FIRST : CHANNELS_AUTO;
}

int row_layout_make(struct row_layout *layout, const struct row_shape *stored, bool reversed,
                    const struct set_options *options, struct error *error)
{
    struct row_shape shape = *stored;
    int64_t strides[3] = {0};
    int64_t stride = 1;

    if (row_shape_values(stored) < 1 || row_shape_values(stored) > SET_MAX_SAMPLE_VALUES)
        return error_input(error, "has samples of %s values, and the limit is from 1 to %d",
                           row_shape_text(stored).text, SET_MAX_SAMPLE_VALUES);
    if (options->shape_rank > 0 && apply_shape(&shape, options, error) < 0)
        return -1;

    drop_spare_axes(&shape);
    if (shape.rank > 3)
        return error_input(error,
                           "has samples of %s, which are no rows, signals or images; for volumes "
                           "or series, name the axes, as in %s.axes=%s",
                           row_shape_text(stored).text, options->key,
                           row_shape_volume_axes(stored, reversed));
    if (shape.rank < 2 && options->channels != CHANNELS_AUTO)
        return error_input(error,
                           "has samples of %s, with no axis of channels; remove %s.channels, or "
                           "give %s.shape two or three axes",
                           row_shape_text(&shape).text, options->key, options->key);
    if (shape.rank < 2) {
        *layout = row_layout_flat(row_shape_values(&shape));
        return 0;
    }

    const bool is_grey = shape.rank == 2 && options->channels == CHANNELS_AUTO;
    enum channels channels = is_grey ? CHANNELS_LAST : options->channels;

    /* A signal is an image of one line. */
    if (shape.rank == 2)
        insert_axis(&shape, is_grey ? 2 : channels == CHANNELS_FIRST);
    if (channels == CHANNELS_AUTO)
        channels = find_channels(shape.extents);
    if (channels == CHANNELS_AUTO)
        return error_input(error,
                           "has samples of %s, whose channels may come first or last; set "
                           "%s.channels to say which. For volumes, set %s.axes=%s",
                           row_shape_text(&shape).text, options->key, options->key,
                           row_shape_volume_axes(stored, reversed));

    for (int i = 0; i < 3; i++) {
        const int axis = reversed ? i : 2 - i;

        strides[axis] = stride;
        stride *= shape.extents[axis];
    }
    for (int i = 0; i < 3; i++) {
        const int axis = channels == CHANNELS_FIRST ? (i + 1) % 3 : i;

        layout->extents[i] = shape.extents[axis];
        layout->strides[i] = strides[axis];
    }
    layout->channels = is_grey ? CHANNELS_AUTO : channels;
    return 0;
}

static bool is_in_order(const struct row_layout *layout)
{
    int64_t stride = 1;

    for (int i = 2; i >= 0; i--) {
        if (layout->extents[i] > 1 && layout->strides[i] != stride)
            return false;
        stride *= layout->extents[i];
    }
    return true;
}

/* Inlined for each size, so that a value is one move. `step` is the bytes in a stride of 1. */
static inline __attribute__((always_inline)) void gather_row(const struct row_layout layout,
                                                             const char *stored, int64_t step,
                                                             size_t bytes, char *out)
{
    for (int64_t y = 0; y < layout.extents[0]; y++) {
        for (int64_t x = 0; x < layout.extents[1]; x++) {
            const char *pixel = stored + (y * layout.strides[0] + x * layout.strides[1]) * step;

            for (int64_t channel = 0; channel < layout.extents[2]; channel++, out += bytes)
                memcpy(out, pixel + channel * layout.strides[2] * step, bytes);
        }
    }
}

int row_layout_read(const struct row_layout *layout, const struct array_source *source,
                    int64_t first, int64_t rows, enum number_type type, void *values,
                    struct error *error)
{
    const int64_t row_values = array_row_values(source->array);
    const int64_t bytes = (int64_t)number_bytes(type);
    const bool across = source->array->row_axis != 0 && row_values > 1;

    if (!across && is_in_order(layout))
        return array_read(source, first, rows, type, values, error);

    char *stored = memory_allocate((size_t)(rows * row_values), (size_t)bytes, error);
    const int result = stored ? array_read(source, first, rows, type, stored, error) : -1;

    for (int64_t row = 0; row < rows && result == 0; row++) {
        const char *from = stored + row * (across ? 1 : row_values) * bytes;
        const int64_t step = (across ? rows : 1) * bytes;
        char *to = (char *)values + row * row_values * bytes;

        if (bytes == 1)
            gather_row(*layout, from, step, 1, to);
        else if (bytes == 4)
            gather_row(*layout, from, step, 4, to);
        else
            gather_row(*layout, from, step, 8, to);
    }
    free(stored);
    return result;
}

bool layout_may_be_signal(int64_t height, int64_t width)
{
    const int64_t shorter = MIN_OF(height, width);
    const int64_t longer = MAX_OF(height, width);

    return shorter > 1 &&
           ((shorter <= 16 && longer >= 3 * shorter) || (shorter <= 128 && longer >= 8 * shorter));
}
