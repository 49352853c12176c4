#include "store/metrics.h"

#include "base/file.h"
#include "base/h5.h"
#include "base/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "stint-metrics"
#define VERSION 1

struct column {
    char name[32];
    size_t side; /* of the matrix in each row; 1 for a number */
    double *values;
    size_t capacity;
};

struct stream {
    char name[64];
    int64_t *steps;
    size_t rows;
    size_t row_capacity;
    struct column *columns;
    size_t column_count;
    size_t column_capacity;
};

struct metrics {
    struct stream *streams;
    size_t count;
    size_t capacity;
};

void metrics_destroy(struct metrics *metrics)
{
    if (!metrics)
        return;

    for (size_t i = 0; i < metrics->count; i++) {
        for (size_t column = 0; column < metrics->streams[i].column_count; column++)
            free(metrics->streams[i].columns[column].values);
        free(metrics->streams[i].columns);
        free(metrics->streams[i].steps);
    }
    free(metrics->streams);
    free(metrics);
}

static struct stream *stream_named(struct metrics *metrics, const char *name, struct error *error)
{
    for (size_t i = 0; i < metrics->count; i++) {
        if (strcmp(metrics->streams[i].name, name) == 0)
            return &metrics->streams[i];
    }
    if (memory_reserve(&metrics->streams, &metrics->capacity, metrics->count + 1,
                       sizeof(struct stream), error) < 0)
        return NULL;

    struct stream *stream = &metrics->streams[metrics->count++];
    *stream = (struct stream){0};
    snprintf(stream->name, sizeof stream->name, "%s", name);
    return stream;
}

static int pad_column(struct column *column, size_t first, size_t end, struct error *error)
{
    const size_t cells = column->side * column->side;

    if (memory_reserve(&column->values, &column->capacity, end * cells, sizeof(double), error) < 0)
        return -1;
    for (size_t i = first * cells; i < end * cells; i++)
        column->values[i] = NAN;
    return 0;
}

static struct column *column_named(struct stream *stream, const char *name, size_t side,
                                   struct error *error)
{
    for (size_t i = 0; i < stream->column_count; i++) {
        if (strcmp(stream->columns[i].name, name) != 0)
            continue;
        if (stream->columns[i].side == side)
            return &stream->columns[i];
        error_describe(error, STINT_BAD_INPUT,
                       "the metric /%s/%s has changed its shape; is metrics.h5 another run's?",
                       stream->name, name);
        return NULL;
    }
    if (memory_reserve(&stream->columns, &stream->column_capacity, stream->column_count + 1,
                       sizeof(struct column), error) < 0)
        return NULL;

    struct column column = {.side = side};
    snprintf(column.name, sizeof column.name, "%s", name);
    if (pad_column(&column, 0, stream->rows, error) < 0)
        return NULL;
    stream->columns[stream->column_count] = column;
    return &stream->columns[stream->column_count++];
}

static int add_rows(struct stream *stream, size_t count, struct error *error)
{
    const size_t end = stream->rows + count;

    if (memory_reserve(&stream->steps, &stream->row_capacity, end, sizeof(int64_t), error) < 0)
        return -1;
    for (size_t i = 0; i < stream->column_count; i++) {
        if (pad_column(&stream->columns[i], stream->rows, end, error) < 0)
            return -1;
    }
    stream->rows = end;
    return 0;
}

static void drop_after(struct stream *stream, int64_t last_step)
{
    while (stream->rows > 0 && stream->steps[stream->rows - 1] > last_step)
        stream->rows--;
}

static struct stream *begin_row(struct metrics *metrics, const char *name, int64_t step,
                                struct error *error)
{
    struct stream *stream = stream_named(metrics, name, error);

    if (!stream)
        return NULL;
    drop_after(stream, step - 1);
    if (add_rows(stream, 1, error) < 0)
        return NULL;

    stream->steps[stream->rows - 1] = step;
    return stream;
}

static int fill_cell(struct stream *stream, const char *name, size_t side, const double *values,
                     struct error *error)
{
    struct column *column = column_named(stream, name, side, error);

    if (!column)
        return -1;
    memcpy(column->values + (stream->rows - 1) * side * side, values, side * side * sizeof *values);
    return 0;
}

int metrics_append(struct metrics *metrics, const char *stream, int64_t step,
                   const struct metric *row, size_t count, struct error *error)
{
    struct stream *found = begin_row(metrics, stream, step, error);
    int result = found ? 0 : -1;

    for (size_t i = 0; result == 0 && i < count; i++)
        result = fill_cell(found, row[i].name, 1, &row[i].value, error);
    return result;
}

int metrics_append_matrix(struct metrics *metrics, const char *stream, int64_t step,
                          const char *column, size_t side, const double *values,
                          struct error *error)
{
    struct stream *found = begin_row(metrics, stream, step, error);

    return found ? fill_cell(found, column, side, values, error) : -1;
}

struct loading {
    struct metrics *metrics;
    struct stream *stream;
    int64_t last_step;
    struct error *error;
};

static herr_t load_column(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    struct loading *loading = context;
    struct stream *stream = loading->stream;

    (void)link;
    if (strcmp(name, "step") == 0)
        return h5_read(group, name, H5T_NATIVE_INT64, stream->rows, stream->steps, loading->error);

    const int64_t count = h5_count(group, name, loading->error);
    if (count <= 0 || stream->rows == 0)
        return count < 0 ? -1 : 0;

    const size_t side = (size_t)llround(sqrt((double)count / (double)stream->rows));
    struct column *column = column_named(stream, name, side, loading->error);
    if (!column)
        return -1;
    return h5_read(group, name, H5T_NATIVE_DOUBLE, stream->rows * side * side, column->values,
                   loading->error);
}

static herr_t load_stream(hid_t file, const char *name, const H5L_info_t *link, void *context)
{
    struct loading *loading = context;
    char steps[128];

    (void)link;
    snprintf(steps, sizeof steps, "%s/step", name);
    const int64_t rows = h5_count(file, steps, loading->error);
    loading->stream = rows < 0 ? NULL : stream_named(loading->metrics, name, loading->error);

    if (!loading->stream || add_rows(loading->stream, (size_t)rows, loading->error) < 0 ||
        H5Literate_by_name(file, name, H5_INDEX_NAME, H5_ITER_INC, NULL, load_column, loading,
                           H5P_DEFAULT) < 0)
        return -1;
    drop_after(loading->stream, loading->last_step);
    return 0;
}

struct metrics *metrics_load(const char *path, int64_t last_step, struct error *error)
{
    struct loading loading = {memory_allocate(1, sizeof(struct metrics), error), NULL, last_step,
                              error};

    if (!loading.metrics || !path)
        return loading.metrics;

    h5_lock();
    error_describe(error, STINT_BAD_INPUT, "%s is damaged", path);
    const hid_t file = h5_open_format(path, FORMAT, VERSION, error);
    const bool loaded =
        file >= 0 && H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, NULL, load_stream, &loading) >= 0;
    h5_close(file);
    h5_unlock();

    if (loaded)
        return loading.metrics;
    metrics_destroy(loading.metrics);
    return NULL;
}

static int write_stream(hid_t file, const struct stream *stream, struct error *error)
{
    const hsize_t rows = stream->rows;
    char name[128];

    snprintf(name, sizeof name, "%s/step", stream->name);
    int result = h5_write(file, name, H5T_NATIVE_INT64, 1, &rows, stream->steps, error);

    for (size_t i = 0; result == 0 && i < stream->column_count; i++) {
        const hsize_t side = stream->columns[i].side;

        snprintf(name, sizeof name, "%s/%s", stream->name, stream->columns[i].name);
        result = h5_write(file, name, H5T_NATIVE_DOUBLE, side > 1 ? 3 : 1,
                          (hsize_t[]){rows, side, side}, stream->columns[i].values, error);
    }
    return result;
}

int metrics_save(const struct metrics *metrics, const char *path, struct error *error)
{
    h5_lock();
    const hid_t file = h5_create(FORMAT, VERSION, error);
    int result = file < 0 ? -1 : 0;
    size_t size = 0;

    for (size_t i = 0; result == 0 && i < metrics->count; i++)
        result = write_stream(file, &metrics->streams[i], error);

    void *image = result == 0 ? h5_image(file, &size, error) : NULL;
    h5_close(file);
    h5_unlock();

    result = image ? file_write(path, image, size, error) : -1;
    free(image);
    return result;
}
