/* metrics.h5. Each column has room behind it, and so have the outlines. New rows and a new outline
 * go there, and only when they are on disk does the front name them, in one small write. So the
 * file is whole at every moment, and a reader goes on seeing the rows that it found when it opened
 * it. When the room is used up, the file is replaced by one with twice as much. */
#include "store/ledger.h"

#include "base/file.h"
#include "base/h5.h"
#include "base/h5_outline.h"
#include "base/h5_seal.h"
#include "base/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT "stint-metrics"
#define VERSION 1

enum {
    SMALL_BYTES = 1 << 18, /* a file below this is simply replaced each time */
    LEAST_SPARE_CELLS = 512,
    BLOCK_CELLS = 1 << 15
};

struct loading {
    struct ledger *ledger;
    struct stream *stream;
    const char *path;
    int64_t last_step;
    bool in_place; /* stint wrote the file, so its values need no conversion */
    struct error *error;
};

static herr_t load_column(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    const struct loading *loading = context;
    struct stream *stream = loading->stream;
    hsize_t extents[H5S_MAX_RANK];
    const hid_t dataset = H5Dopen2(group, name, H5P_DEFAULT);
    const hid_t space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_dims(space, extents, NULL);
    const haddr_t offset = H5Dget_offset(dataset);

    (void)link;
    h5_close(space);
    h5_close(dataset);
    if ((rank != 1 && (rank != 3 || extents[1] != extents[2] || extents[1] == 0)) ||
        extents[0] != stream->rows)
        return error_input(loading->error, "%s: /%s/%s does not have a row for each step",
                           loading->path, stream->name, name);

    struct column *column = stream_column(stream, name, rank == 3 ? extents[1] : 1, loading->error);
    if (!column)
        return -1;
    if (loading->in_place) {
        column->offset = offset;
        return 0;
    }
    return h5_read(group, name, column == stream->columns ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE,
                   stream->rows * column_cells(column), column->held, loading->error);
}

/* Drops the rows after `step`, and brings the last that is left into memory. */
static int end_at(const struct ledger *ledger, struct stream *stream, int64_t step,
                  struct error *error)
{
    const int64_t rows = ledger_rows_until(ledger, stream, step, error);

    if (rows < 0)
        return -1;
    stream->rows = (size_t)rows;
    stream->first_held = MIN_OF(stream->first_held, stream->rows);
    if (stream->first_held == 0)
        return 0;

    const struct stream filed = *stream;
    stream->first_held = --stream->rows;
    int result = stream_grow(stream, 1, error);
    for (size_t i = 0; result == 0 && i < stream->column_count; i++)
        result = ledger_fetch(ledger, &filed, &stream->columns[i], stream->first_held, 1,
                              stream->columns[i].held, error);
    return result;
}

static herr_t load_stream(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    struct loading *loading = context;
    char steps[2 * METRIC_NAME_BYTES];

    (void)link;
    snprintf(steps, sizeof steps, "%s/" LEDGER_STEP, name);
    const int64_t rows = h5_count(file, steps, loading->error);
    struct stream *stream = rows < 0 ? NULL : ledger_stream(loading->ledger, name, loading->error);
    if (!stream)
        return -1;

    if (loading->in_place)
        stream->rows = stream->first_held = (size_t)rows;
    else if (stream_grow(stream, (size_t)rows, loading->error) < 0)
        return -1;

    loading->stream = stream;
    if (H5Literate_by_name(file, name, H5_INDEX_NAME, H5_ITER_INC, NULL, load_column, loading,
                           H5P_DEFAULT) < 0)
        return -1;
    return end_at(loading->ledger, stream, loading->last_step, loading->error);
}

static int load_file(hid_t file, struct loading *loading)
{
    struct ledger *ledger = loading->ledger;
    struct error ignored;
    void *descriptor;

    if (H5Fget_vfd_handle(file, H5P_DEFAULT, &descriptor) < 0)
        return -1;
    ledger->descriptor = fcntl(*(int *)descriptor, F_DUPFD_CLOEXEC, 0);
    if (ledger->descriptor < 0)
        return error_failure(loading->error, "cannot read %s: %m", loading->path);

    h5_get_integer(file, "durable_step", &ledger->durable_step, &ignored);
    h5_get_real(file, "checkpoint_seconds", &ledger->checkpoint_seconds, &ignored);
    ledger->durable_step = MIN_OF(ledger->durable_step, loading->last_step);
    return H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, NULL, load_stream, loading) < 0 ? -1 : 0;
}

int ledger_load(struct ledger *ledger, const char *path, int64_t last_step, struct error *error)
{
    struct loading loading = {
        ledger, NULL, path, last_step, h5_seal_check(path, FORMAT) == H5_SEAL_INTACT, error};

    h5_lock();
    const hid_t file = h5_open_format(path, FORMAT, VERSION, error);
    if (file >= 0)
        error_describe(error, STINT_BAD_INPUT, "%s is damaged", path);

    const int result = file < 0 ? -1 : load_file(file, &loading);
    h5_close(file);
    h5_unlock();
    return result;
}

static uint64_t column_bytes(const struct column *column, size_t rows)
{
    return rows * column_cells(column) * sizeof(union cell);
}

/* The caller destroys it. */
static struct h5_outline *encode(const struct ledger *ledger, struct h5_encoding *encoding,
                                 struct error *error)
{
    struct h5_outline *outline = h5_outline_create(FORMAT, VERSION, error);

    if (!outline)
        return NULL;

    h5_outline_integer(outline, "durable_step", ledger->durable_step);
    h5_outline_real(outline, "checkpoint_seconds", ledger->checkpoint_seconds);
    for (size_t i = 0; i < ledger->count; i++) {
        const struct stream *stream = &ledger->streams[i];

        for (size_t c = 0; stream->rows > 0 && c < stream->column_count; c++) {
            const struct column *column = &stream->columns[c];
            const struct h5_shape shape = {c == 0 ? H5_KIND_INT64 : H5_KIND_DOUBLE,
                                           column->side > 1 ? 3 : 1,
                                           {stream->rows, column->side, column->side}};
            char name[2 * METRIC_NAME_BYTES];

            snprintf(name, sizeof name, "%s/%s", stream->name, column->name);
            h5_outline_dataset(outline, name, &shape, column->offset);
        }
    }

    if (h5_outline_encode(outline, ledger->next_outline, ledger->file_bytes, encoding, error) == 0)
        return outline;
    h5_outline_destroy(outline);
    return NULL;
}

static bool has_room(const struct ledger *ledger, const char *path)
{
    struct stat named;
    struct stat own;

    if (ledger->next_outline >= ledger->file_bytes || file_is_fenced_off(path) ||
        stat(path, &named) != 0 || fstat(ledger->descriptor, &own) != 0 ||
        named.st_ino != own.st_ino || (uint64_t)own.st_size != ledger->file_bytes)
        return false;

    for (size_t i = 0; i < ledger->count; i++) {
        const struct stream *stream = &ledger->streams[i];

        if (stream->rows > stream->room || stream->columns[stream->column_count - 1].offset == 0)
            return false;
    }
    return true;
}

static int write_held(const struct ledger *ledger, const struct stream *stream)
{
    for (size_t i = 0; i < stream->column_count; i++) {
        const struct column *column = &stream->columns[i];

        if (file_write_range(
                ledger->descriptor, column->offset + column_bytes(column, stream->first_held),
                column->held, column_bytes(column, stream->rows - stream->first_held)) != 0)
            return -1;
    }
    return 0;
}

/* Whether it could. */
static bool extend(struct ledger *ledger)
{
    const int descriptor = ledger->descriptor;
    struct h5_encoding encoding;
    struct error ignored;
    struct h5_outline *outline = encode(ledger, &encoding, &ignored);
    bool done = outline && ledger->next_outline + encoding.size <= ledger->file_bytes;

    for (size_t i = 0; done && i < ledger->count; i++)
        done = write_held(ledger, &ledger->streams[i]) == 0;
    done = done &&
           file_write_range(descriptor, ledger->next_outline, encoding.bytes, encoding.size) == 0 &&
           fsync(descriptor) == 0 &&
           file_write_range(descriptor, 0, encoding.front, sizeof encoding.front) == 0 &&
           fsync(descriptor) == 0;

    if (done)
        ledger->next_outline += encoding.size;
    h5_outline_destroy(outline);
    return done;
}

static uint64_t value_bytes(const struct ledger *ledger)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < ledger->count; i++) {
        for (size_t c = 0; c < ledger->streams[i].column_count; c++)
            bytes += column_bytes(&ledger->streams[i].columns[c], ledger->streams[i].rows);
    }
    return bytes;
}

/* To the next free place in the draft. */
static int move_column(struct ledger *ledger, const struct stream *stream, struct column *column,
                       struct file_draft *draft, struct error *error)
{
    const size_t block_rows = BLOCK_CELLS / (column_cells(column) + 1) + 1;
    void *block = memory_allocate(column_bytes(column, MIN_OF(block_rows, stream->rows)), 1, error);
    int result = block ? 0 : -1;

    for (size_t row = 0; result == 0 && row < stream->rows; row += block_rows) {
        const size_t count = MIN_OF(block_rows, stream->rows - row);

        result = ledger_fetch(ledger, stream, column, row, count, block, error);
        if (result == 0)
            result = file_draft_write(draft, ledger->next_outline + column_bytes(column, row),
                                      block, column_bytes(column, count), error);
    }
    column->offset = ledger->next_outline;
    ledger->next_outline += column_bytes(column, stream->room);
    free(block);
    return result;
}

static int move_stream(struct ledger *ledger, struct stream *stream, bool spare,
                       struct file_draft *draft, struct error *error)
{
    size_t widest = 1;

    for (size_t i = 0; i < stream->column_count; i++)
        widest = MAX_OF(widest, column_cells(&stream->columns[i]));
    stream->room = spare ? 2 * stream->rows + LEAST_SPARE_CELLS / widest : stream->rows;

    for (size_t i = 0; i < stream->column_count; i++) {
        if (move_column(ledger, stream, &stream->columns[i], draft, error) < 0)
            return -1;
    }
    return 0;
}

static int fill(struct ledger *ledger, bool compact, struct file_draft *draft, struct error *error)
{
    const uint64_t bytes = value_bytes(ledger);
    const bool spare = !compact && bytes >= SMALL_BYTES;
    struct h5_encoding encoding;

    ledger->next_outline = H5_FRONT_BYTES;
    for (size_t i = 0; i < ledger->count; i++) {
        if (move_stream(ledger, &ledger->streams[i], spare, draft, error) < 0)
            return -1;
    }
    ledger->file_bytes = ledger->next_outline + (spare ? bytes / 2 : 0);

    struct h5_outline *outline = encode(ledger, &encoding, error);
    if (!outline)
        return -1;

    int result = file_draft_write(draft, ledger->file_bytes - 1, "", spare ? 1 : 0, error);
    if (result == 0)
        result =
            file_draft_write(draft, ledger->next_outline, encoding.bytes, encoding.size, error);
    if (result == 0)
        result = file_draft_write(draft, 0, encoding.front, sizeof encoding.front, error);
    ledger->next_outline += encoding.size;
    h5_outline_destroy(outline);
    return result;
}

int ledger_save(struct ledger *ledger, const char *path, bool compact, struct error *error)
{
    struct file_draft draft;

    if (!compact && has_room(ledger, path) && extend(ledger))
        return 0;
    if (file_draft_begin(&draft, path, error) < 0)
        return -1;

    const int descriptor = fcntl(draft.descriptor, F_DUPFD_CLOEXEC, 0);
    const int filled = descriptor < 0 ? error_failure(error, "cannot write %s: %m", path)
                                      : fill(ledger, compact, &draft, error);
    if (file_draft_end(&draft, filled, error) == 0) {
        ledger->descriptor = descriptor;
        return 0;
    }
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}
