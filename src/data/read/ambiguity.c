/* Files that can be read, but probably not as their writer meant. Each refusal names the key that
 * settles it. */
#include "data/read/scan.h"

#include "base/memory.h"
#include "cluster/watchdog.h"
#include "data/read/box.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_SLICE_SIDE = 8,
    MIN_NUMBERED_ROWS = 20,
    MAX_COMPARED_ROWS = 64
};

static int check_signal(const struct scan *scan, struct error *error)
{
    const struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_options *options = &scan->catalog->options;
    const long height = (long)summary->layout.extents[0];
    const long width = (long)summary->layout.extents[1];

    if (options->shape_rank > 0 || summary->row_shape.rank != 2 ||
        summary->layout.extents[2] != 1 || !layout_may_be_signal(height, width))
        return 0;
    return error_input(
        error,
        "has samples of %ld x %ld, which may be signals or grey images; for %ld readings "
        "of %ld channels set %s.channels=%s, and for images set %s.shape=[%ld,%ld]",
        height, width, MAX_OF(height, width), MIN_OF(height, width), options->key,
        height > width ? "last" : "first", options->key, height, width);
}

static int check_volume(const struct scan *scan, struct error *error)
{
    const struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_options *options = &scan->catalog->options;
    const int64_t *extents = summary->layout.extents;

    if (options->channels != CHANNELS_AUTO || MIN_OF(extents[0], extents[1]) == 1 ||
        extents[2] <= LAYOUT_MAX_USUAL_CHANNELS)
        return 0;
    return error_input(error,
                       "has samples of %s, which may be volumes or images of %ld channels; for "
                       "volumes set %s.axes=%s, and for images set %s.channels=%s",
                       row_shape_text(&summary->row_shape).text, (long)extents[2], options->key,
                       row_shape_volume_axes(&summary->row_shape, summary->matlab), options->key,
                       summary->layout.channels == CHANNELS_FIRST ? "first" : "last");
}

/* A table has far more rows than columns, and seldom as many targets as inputs. */
static int check_slice(const struct scan *scan, struct error *error)
{
    const struct catalog_summary *summary = &scan->catalog->summary;
    const struct set_options *options = &scan->catalog->options;
    const int64_t width = summary->target_values;
    const int64_t rows = scan->shard.samples;

    if (options->shape_rank > 0 || options->channels != CHANNELS_AUTO ||
        MIN_OF(width, rows) < MIN_SLICE_SIDE || rows > 4 * width || width > 4 * rows ||
        summary->row_shape.rank > 2 || summary->row_shape.extents[0] != width)
        return 0;

    error_describe(error, STINT_BAD_INPUT,
                   "and %s are both %ld x %ld, like one image and its mask, but stint would take "
                   "each line of them for a sample. For masks set %s.axes=%s; if the lines are "
                   "samples, set %s.shape=[%ld",
                   summary->facts.target, (long)rows, (long)width, options->key,
                   summary->row_shape.rank == 2 ? "HWC" : "HW", options->key, (long)width);
    if (summary->row_shape.rank == 2)
        error_append(error, ",%ld", (long)summary->row_shape.extents[1]);
    error_append(error, "]");
    return -1;
}

/* Any other set must have the training set's shape, which has been through this. A shard says what
 * it is. */
int scan_check_shape(const struct scan *scan, struct error *error)
{
    if (scan->catalog->schema || scan->is_packed ||
        (check_slice(scan, error) == 0 && check_signal(scan, error) == 0 &&
         check_volume(scan, error) == 0))
        return 0;

    error_prepend(error, "%s: %s ", scan->path, scan->catalog->summary.facts.input);
    return -1;
}

/* The first column that counts the rows from 0 or 1, going by rows from all over the file, or else
 * `width`. What cannot be read is refused when its turn comes. */
static int64_t find_counter(const struct scan *scan, int64_t width, double *starts, double *values)
{
    const struct array *array = &scan->shard.arrays[PART_INPUT];
    const int64_t rows = MIN_OF(scan->shard.samples, MAX_COMPARED_ROWS);
    int64_t column = 0;

    for (int64_t i = 0; i < rows && column < width; i++) {
        const int64_t row =
            (int64_t)((double)(scan->shard.samples - 1) * (double)i / (double)(rows - 1));
        const struct array_box box = box_of_rows(array, row, 1);

        if (box_read(scan->datasets[PART_INPUT], &box, array->rank, H5T_NATIVE_DOUBLE, values) < 0)
            return width;
        for (int64_t at = column; at < width; at++) {
            if (i == 0 && (values[at] == 0 || values[at] == 1))
                starts[at] = values[at];
            else if (i == 0 || values[at] != starts[at] + (double)row)
                starts[at] = NAN;
        }
        while (column < width && isnan(starts[column]))
            column++;
        watchdog_progress();
    }
    return column;
}

/* Where the rows are sorted, their numbers give the targets away. */
int scan_check_counter(const struct scan *scan, struct error *error)
{
    const struct sample_shape *shape = &scan->catalog->summary.facts.shape;
    const int64_t width = sample_channels(shape);

    if (scan->catalog->schema || scan->is_packed || scan->catalog->shard_count > 0 ||
        sample_height(shape) != 1 || sample_width(shape) > 1 || width == 1 ||
        scan->shard.samples < MIN_NUMBERED_ROWS)
        return 0;

    double *values = memory_allocate(2 * (size_t)width, sizeof *values, error);
    if (!values)
        return -1;

    const int64_t column = find_counter(scan, width, values + width, values);
    free(values);
    if (column == width)
        return 0;
    return error_input(
        error,
        "%s: %s only numbers the rows in its column %ld, from which a model would learn "
        "their order; remove that column, or if it is a real input, such as a time, "
        "set data.strict=false",
        scan->path, scan->catalog->summary.facts.input, (long)column);
}
