/* What the report takes from metrics.h5: thinned curves, and the latest confusion matrices. */
#include "track/report/parts.h"

#include "track/curve.h"
#include "track/fields.h"
#include "track/overview.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* More than a chart has pixels, for some zooming. */
    MAX_TRAINING_POINTS = 2000,
    MAX_POINTS = 400,

    /* The other streams share this many, so that tasks and sets do not swell the page. */
    MAX_POINTS_IN_A_COLUMN = 4000,
    MIN_POINTS = 50,
    MAX_MISTAKES = 10000 /* cells of a confusion matrix, off its diagonal */
};

/* With the digits that the page shows, and one more. */
static json_t *rounded(double value)
{
    char text[32];

    snprintf(text, sizeof text, "%.6g", value);
    return json_real(strtod(text, NULL));
}

/* Any other column is NaN where it was not measured, such as a task's loss at others' steps. So is
 * the loss of a batch in which no token counts, after which training goes on. */
static json_t *first_broken_step(const json_t *run, const char *stream,
                                 const struct metrics_table *table,
                                 const struct metrics_column *column)
{
    const bool is_loss = strcmp(column->name, "loss") == 0;
    const bool is_training = strcmp(stream, "train") == 0;
    const bool has_finished = strcmp(text_in(run, "state", ""), "finished") == 0;

    for (size_t row = 0; row < table->rows; row++) {
        const bool is_whole =
            is_loss && (!is_training || (row + 1 == table->rows && !has_finished));

        if (isinf(column->values[row]) || (is_whole && isnan(column->values[row])))
            return json_integer(table->steps[row]);
    }
    return json_null();
}

static void add_curve(json_t *run, const char *stream, const struct metrics_table *table,
                      const struct metrics_column *column, size_t room)
{
    struct curve_point points[MAX_TRAINING_POINTS];
    const size_t count = curve_thin(table, column, points, room);

    if (count == 0)
        return;

    const bool thinned = points[0].first_step < points[0].last_step;
    json_t *curve =
        json_pack("{s:s, s:s, s:o, s:[], s:[], s:o*, s:o*, s:o*}", "stream", stream, "column",
                  column->name, "broken", first_broken_step(run, stream, table, column), "step",
                  "value", "first", thinned ? json_array() : NULL, "low",
                  thinned ? json_array() : NULL, "high", thinned ? json_array() : NULL);

    for (const struct curve_point *point = points; point < points + count; point++) {
        json_array_append_new(json_object_get(curve, "step"), json_integer(point->last_step));
        json_array_append_new(json_object_get(curve, "value"), rounded(point->mean));
        if (!thinned)
            continue;
        json_array_append_new(json_object_get(curve, "first"), json_integer(point->first_step));
        json_array_append_new(json_object_get(curve, "low"), rounded(point->least));
        json_array_append_new(json_object_get(curve, "high"), rounded(point->most));
    }
    json_array_append_new(json_object_get(run, "curves"), curve);
}

static size_t room_for(const char *stream, const char *column, int stream_count)
{
    if (strcmp(stream, "train") == 0)
        return strcmp(column, "loss") == 0 ? MAX_TRAINING_POINTS : MAX_POINTS;
    return (size_t)MAX_OF(MIN_POINTS, MIN_OF(MAX_POINTS, MAX_POINTS_IN_A_COLUMN / stream_count));
}

static int add_curves(json_t *run, struct metrics *metrics, const char *stream, int stream_count,
                      struct error *error)
{
    struct metrics_table table = {0};
    const int result = metrics_read(metrics, stream, -1, SIZE_MAX, &table, error);

    for (size_t i = 0; result == 0 && i < table.column_count; i++) {
        const struct metrics_column *column = &table.columns[i];

        if (column->side == 1 && strcmp(column->name, "wall_time") != 0)
            add_curve(run, stream, &table, column, room_for(stream, column->name, stream_count));
    }
    metrics_table_release(&table);
    return result;
}

/* The least count that a mistake needs to be among the most frequent, within a factor of two. */
static double least_listed(const struct metrics_column *matrix)
{
    for (int doublings = 0;; doublings++) {
        const double least = ldexp(1, doublings);
        size_t listed = 0;

        for (size_t cell = 0; cell < matrix->side * matrix->side; cell++)
            listed += cell % (matrix->side + 1) != 0 && matrix->values[cell] >= least;
        if (listed <= MAX_MISTAKES || isinf(least))
            return least;
    }
}

/* `set` is "val", or "TASK.val" and the like. NULL if the classes have no names. */
static json_t *read_class_names(const struct folder *folder, const char *set)
{
    const char *dot = strrchr(set, '.');
    char attribute[2 * METRIC_NAME_BYTES];
    struct error ignored;

    snprintf(attribute, sizeof attribute, "%.*sclass_names", dot ? (int)(dot + 1 - set) : 0, set);
    h5_lock();
    const hid_t file = h5_open(folder_file(folder, FOLDER_LAST).text, &ignored);
    char *text = file >= 0 ? h5_get_text(file, attribute, &ignored) : NULL;
    h5_close(file);
    h5_unlock();

    json_t *names = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    return names;
}

static json_t *describe_matrix(const struct folder *folder, const struct metrics_column *matrix,
                               int64_t step)
{
    const double least = least_listed(matrix);
    json_t *totals = json_array();
    json_t *cells = json_array();

    for (size_t truth = 0; truth < matrix->side; truth++) {
        json_int_t total = 0;

        for (size_t predicted = 0; predicted < matrix->side; predicted++) {
            const double count = matrix->values[truth * matrix->side + predicted];

            total += llround(count);
            if (count < (truth == predicted ? 1 : least))
                continue;
            json_array_append_new(cells, json_integer((json_int_t)truth));
            json_array_append_new(cells, json_integer((json_int_t)predicted));
            json_array_append_new(cells, json_integer(llround(count)));
        }
        json_array_append_new(totals, json_integer(total));
    }
    return json_pack("{s:s, s:I, s:o?, s:b, s:o, s:o}", "name", matrix->name, "step",
                     (json_int_t)step, "classes", read_class_names(folder, matrix->name), "whole",
                     least == 1, "totals", totals, "cells", cells);
}

static int add_matrices(json_t *run, const struct folder *folder, struct metrics *metrics,
                        const struct metrics_stream *stream, struct error *error)
{
    struct metrics_table table = {0};
    const int result = metrics_read(metrics, stream->name, stream->last_step - 1, 1, &table, error);

    for (size_t i = 0; result == 0 && table.rows > 0 && i < table.column_count; i++) {
        if (!isnan(table.columns[i].values[0]))
            json_array_append_new(json_object_get(run, "confusion"),
                                  describe_matrix(folder, &table.columns[i], stream->last_step));
    }
    metrics_table_release(&table);
    return result;
}

int report_add_metrics(json_t *run, const struct folder *folder, struct error *error)
{
    struct metrics *metrics = overview_metrics(folder, error);
    struct metrics_stream *streams = NULL;
    const int count = metrics ? metrics_streams(metrics, &streams, error) : -1;
    int result = count < 0 ? -1 : 0;

    for (int i = 0; result == 0 && i < count; i++)
        result = strcmp(streams[i].name, "confusion") == 0
                     ? add_matrices(run, folder, metrics, &streams[i], error)
                     : add_curves(run, metrics, streams[i].name, count, error);
    free(streams);
    metrics_destroy(metrics);
    return result;
}
