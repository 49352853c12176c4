/* Rows for which a writer made room, but which it never wrote. HDF5 reads them as a fill value. */
#include "data/read/scan.h"

#include "base/memory.h"
#include "cluster/watchdog.h"
#include "data/read/box.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_BLANK_ROWS = 3,
    COMPARED_ROWS = 4096,
    RUN_VALUES = 1 << 19
};

/* How likely it may be that a sound file ends as one that is refused does. */
#define MOST_CHANCE 1e-9

static int refuse(const struct scan *scan, enum part part, int64_t first, int64_t end,
                  const char *finding, struct error *error)
{
    return error_input(error,
                       "%s: samples %" PRId64 " to %" PRId64 " of %s %s; finish or shorten the "
                       "file, or set data.strict=false to take them as they read",
                       scan->path, first, end - 1, catalog_dataset(scan->catalog, part), finding);
}

/* Whether any chunk of the rows from `row` on is stored. */
static bool has_chunk(const struct array *array, hid_t dataset, int64_t row)
{
    const struct box rows = box_of_rows(array, row, 1);
    struct box cell = rows;

    for (int axis = 0; axis < array->rank; axis++)
        cell.count[axis] = (hsize_t)array->chunk[axis];
    do {
        hsize_t bytes = 0;

        if (H5Dget_chunk_storage_size(dataset, cell.start, &bytes) >= 0 && bytes > 0)
            return true;
    } while (box_advance(&rows, cell.count, cell.start, array->rank));
    return false;
}

/* Counting is much faster than looking each one up. */
static bool has_all_chunks(const struct array *array, hid_t dataset)
{
    const hid_t space = H5Dget_space(dataset);
    hsize_t stored = 0;
    int64_t chunks = 1;

    H5Dget_num_chunks(dataset, space, &stored);
    h5_close(space);
    for (int axis = 0; axis < array->rank; axis++)
        chunks *= DIVIDE_UP(array->extents[axis], array->chunk[axis]);
    return (int64_t)stored >= chunks;
}

static int check_storage(const struct scan *scan, enum part part, struct error *error)
{
    const struct array *array = &scan->shard.arrays[part];
    const int64_t rows = scan->shard.samples;
    const int64_t step = array->chunk[array->row_axis];
    int64_t first = 0;

    if (step == 0)
        return array->elsewhere || H5Dget_storage_size(scan->datasets[part]) > 0
                   ? 0
                   : refuse(scan, part, 0, rows, "were never written", error);

    if (has_all_chunks(array, scan->datasets[part]))
        return 0;

    for (; first < rows && has_chunk(array, scan->datasets[part], first); first += step)
        watchdog_progress();

    int64_t end = first;
    while (end < rows && !has_chunk(array, scan->datasets[part], end))
        end += step;
    return first < rows ? refuse(scan, part, first, MIN_OF(end, rows), "were never written", error)
                        : 0;
}

static double fill_value(hid_t dataset)
{
    const hid_t creation = H5Dget_create_plist(dataset);
    double fill = 0;

    H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill);
    h5_close(creation);
    return fill;
}

/* Clears the flags of those of the rows that hold anything but the fill value. What cannot be read
 * is not blank, and is refused when its turn comes. */
static int find_blanks(const struct scan *scan, enum part part, int64_t first, int64_t rows,
                       bool *blank, struct error *error)
{
    const struct array *array = &scan->shard.arrays[part];
    const struct box box = box_of_rows(array, first, rows);
    const int64_t width = array_row_values(array);
    const double fill = fill_value(scan->datasets[part]);
    double *values = memory_allocate((size_t)(rows * width), sizeof *values, error);

    if (!values)
        return -1;

    const bool read =
        box_read(scan->datasets[part], &box, array->rank, H5T_NATIVE_DOUBLE, values) == 0;
    for (int64_t i = 0; i < rows * width; i++)
        blank[array->row_axis == 0 ? i / width : i % rows] &= read && values[i] == fill;
    free(values);
    watchdog_progress();
    return 0;
}

struct ending {
    int64_t blank;    /* rows at the end */
    int64_t compared; /* rows before those */
    int64_t alike;    /* of them that are blank too */
};

static int count_run(const struct scan *scan, int64_t first, int64_t rows, struct ending *ending,
                     struct error *error)
{
    const bool has_numbers =
        !scan->catalog->options.no_targets && !scan->shard.arrays[PART_TARGET].text;
    bool blank[COMPARED_ROWS];

    memset(blank, true, sizeof blank);
    if (has_numbers && find_blanks(scan, PART_TARGET, first, rows, blank, error) < 0)
        return -1;
    if ((rows > 1 || blank[0]) && find_blanks(scan, PART_INPUT, first, rows, blank, error) < 0)
        return -1;

    for (int64_t row = rows - 1; row >= 0; row--) {
        if (blank[row] && ending->compared == 0) {
            ending->blank++;
        } else {
            ending->compared++;
            ending->alike += blank[row];
        }
    }
    return 0;
}

/* Where storage is given out in one piece, only the values tell: the file ends in rows of nothing
 * but the fill value, which are too rare before that for it to be chance. */
static int check_ending(const struct scan *scan, struct error *error)
{
    const int64_t samples = scan->shard.samples;
    const int64_t width = array_row_values(&scan->shard.arrays[PART_INPUT]);
    const int64_t run = MIN_OF(DIVIDE_UP(RUN_VALUES, width), COMPARED_ROWS);
    struct ending ending = {0};

    for (int64_t end = samples; end > 0 && ending.compared < MIN_OF(64 * run, COMPARED_ROWS);) {
        const int64_t rows = end == samples ? 1 : MIN_OF(run, end);

        end -= rows;
        if (count_run(scan, end, rows, &ending, error) < 0)
            return -1;
        if (ending.compared > 0 && ending.blank < LEAST_BLANK_ROWS)
            return 0;
    }

    const double share = (double)(ending.alike + 1) / (double)(ending.compared + 2);
    if (ending.compared == 0 || 2 * ending.alike > ending.blank ||
        pow(share, (double)ending.blank) > MOST_CHANCE)
        return 0;
    return refuse(scan, PART_INPUT, samples - ending.blank, samples,
                  "are blank, as if they were never written", error);
}

int scan_doubt_unwritten(const struct scan *scan, struct error *error)
{
    if (scan->is_packed || scan->catalog->summary.facts.encoded)
        return 0;
    if (check_storage(scan, PART_INPUT, error) < 0 ||
        (!scan->catalog->options.no_targets && check_storage(scan, PART_TARGET, error) < 0))
        return -1;
    return check_ending(scan, error);
}
