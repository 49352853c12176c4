/* Rows for which a writer made room, but which it never wrote. HDF5 reads them as a fill value. */
#include "data/read/scan.h"

#include "base/memory.h"
#include "cluster/watchdog.h"
#include "data/read/box.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_BLANK_ROWS = 8,
    MIN_COMPARED_ROWS = 16,
    COMPARED_ROWS = 4096,
    RUN_VALUES = 1 << 19,
    MAX_MISSED_CHANGES = 32
};

/* Of a row's values that are not the fill value. */
struct row_content {
    int64_t count;
    double sum; /* weighted by their places */
};

static int refuse(const struct scan *scan, enum part part, struct gap gap, const char *finding,
                  struct error *error)
{
    return error_input(error,
                       "%s: samples %" PRId64 " to %" PRId64 " of %s %s; finish or shorten the "
                       "file, or set data.strict=false to take them as they read",
                       scan->path, gap.first, gap.end - 1, catalog_dataset(scan->catalog, part),
                       finding);
}

/* Whether any chunk of the rows from `row` on is stored. */
static bool has_chunk(const struct array *array, hid_t dataset, int64_t row)
{
    const struct array_box rows = box_of_rows(array, row, 1);
    struct array_box cell = rows;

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

    H5Dget_num_chunks(dataset, space, &stored);
    h5_close(space);
    return (int64_t)stored >= array_chunks(array);
}

struct gap unwritten_find_gap(const struct array *array, hid_t dataset)
{
    const int64_t rows = array_rows(array);
    const int64_t step = array->chunk[array->row_axis];
    int64_t first = 0;

    if (step == 0)
        return (struct gap){0, array->elsewhere || H5Dget_storage_size(dataset) > 0 ? 0 : rows};
    if (has_all_chunks(array, dataset))
        return (struct gap){0};

    for (; first < rows && has_chunk(array, dataset, first); first += step)
        watchdog_progress();

    int64_t end = first;
    while (end < rows && !has_chunk(array, dataset, end))
        end += step;
    return (struct gap){MIN_OF(first, rows), MIN_OF(end, rows)};
}

static double fill_value(hid_t dataset)
{
    const hid_t creation = H5Dget_create_plist(dataset);
    double fill = 0;

    H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill);
    h5_close(creation);
    return fill;
}

static int64_t run_rows(const struct scan *scan, enum part part)
{
    return MIN_OF(DIVIDE_UP(RUN_VALUES, array_row_values(&scan->shard.arrays[part])),
                  COMPARED_ROWS);
}

/* Returns 0 for rows that cannot be read, which are refused when their turn comes, and else 1. */
static int read_contents(const struct scan *scan, enum part part, int64_t first, int64_t rows,
                         struct row_content *contents, struct error *error)
{
    const struct array *array = &scan->shard.arrays[part];
    const struct array_box box = box_of_rows(array, first, rows);
    const int64_t width = array_row_values(array);
    const double fill = fill_value(scan->datasets[part]);
    double *values = memory_allocate((size_t)(rows * width), sizeof *values, error);

    if (!values)
        return -1;

    const bool read =
        box_read(scan->datasets[part], &box, array->rank, H5T_NATIVE_DOUBLE, values) == 0;
    memset(contents, 0, (size_t)rows * sizeof *contents);
    for (int64_t i = 0; read && i < rows * width; i++) {
        struct row_content *content = &contents[array->row_axis == 0 ? i / width : i % rows];
        const int64_t place = array->row_axis == 0 ? i % width : i / rows;

        content->count += values[i] != fill;
        content->sum += (values[i] - fill) * (double)(place + 1);
    }
    free(values);
    watchdog_progress();
    return read;
}

/* A writer may leave out the labels that are the fill value. That is no explanation where targets
 * change so often from row to row that the gap would have had many changes. */
static int check_targets(const struct scan *scan, struct error *error)
{
    const struct gap gap =
        unwritten_find_gap(&scan->shard.arrays[PART_TARGET], scan->datasets[PART_TARGET]);
    const int64_t samples = scan->shard.samples;
    const int64_t run = run_rows(scan, PART_TARGET);
    const double share = (double)(gap.end - gap.first) / (double)samples;
    bool is_unwritten = share == 1 || (share > 0 && scan->shard.arrays[PART_TARGET].text);
    struct row_content contents[COMPARED_ROWS];
    double changes = 0;
    double last = 0;

    for (int64_t first = 0; share > 0 && !is_unwritten && first < samples; first += run) {
        const int64_t rows = MIN_OF(run, samples - first);
        const int read = read_contents(scan, PART_TARGET, first, rows, contents, error);

        if (read <= 0)
            return read;
        for (int64_t row = 0; row < rows; row++) {
            changes += contents[row].sum != last;
            last = contents[row].sum;
        }
        is_unwritten = changes * share > MAX_MISSED_CHANGES;
    }
    return is_unwritten ? refuse(scan, PART_TARGET, gap, "were never written", error) : 0;
}

/* Where storage is given out in one piece, only the values tell: the inputs end in rows of nothing
 * but the fill value, and no row before them comes within one value of that. */
static int check_ending(const struct scan *scan, struct error *error)
{
    const int64_t samples = scan->shard.samples;
    const int64_t run = run_rows(scan, PART_INPUT);
    struct row_content contents[COMPARED_ROWS];
    int64_t blank = 0;
    int64_t compared = 0;

    for (int64_t end = samples; end > 0 && compared < MIN_OF(64 * run, COMPARED_ROWS);) {
        const int64_t rows = end == samples ? 1 : MIN_OF(run, end);

        end -= rows;
        const int read = read_contents(scan, PART_INPUT, end, rows, contents, error);
        if (read <= 0)
            return read;

        for (int64_t row = rows - 1; row >= 0; row--) {
            if (contents[row].count == 0 && compared == 0)
                blank++;
            else if (contents[row].count <= 1 || blank < MIN_BLANK_ROWS)
                return 0;
            else
                compared++;
        }
    }

    if (compared < MIN_COMPARED_ROWS)
        return 0;
    return refuse(scan, PART_INPUT, (struct gap){samples - blank, samples},
                  "are blank, as if they were never written", error);
}

/* Blank rows among inputs to predict from do the others no harm, and may well be padding. */
int scan_check_unwritten(const struct scan *scan, struct error *error)
{
    if (scan->is_packed || scan->catalog->summary.facts.encoded)
        return 0;

    const struct gap gap =
        unwritten_find_gap(&scan->shard.arrays[PART_INPUT], scan->datasets[PART_INPUT]);
    if (gap.end > gap.first)
        return refuse(scan, PART_INPUT, gap, "were never written", error);
    if (scan->catalog->options.no_targets)
        return 0;
    return check_targets(scan, error) < 0 ? -1 : check_ending(scan, error);
}
