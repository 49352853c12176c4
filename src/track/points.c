#include "track/points.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS_AT_ONCE = 4096
};

struct walk {
    const struct tracked_run *run;
    struct points_cursor *cursor;
    int64_t last_step;
    struct points_visitor visitor;
    struct error *error;
};

static int64_t step_under(const json_t *steps, const char *name)
{
    const json_t *step = json_object_get(steps, name);

    return step ? json_integer_value(step) : -1;
}

static int advance(json_t **steps, const char *name, int64_t step, struct error *error)
{
    if (!*steps)
        *steps = json_object();
    if (step > step_under(*steps, name) &&
        json_object_set_new_nocheck(*steps, name, json_integer(step)) < 0)
        return error_failure(error, "out of memory");
    return 0;
}

int64_t points_newest(const struct points_cursor *cursor, const char *key)
{
    return step_under(cursor->newest, key);
}

int points_note(struct points_cursor *cursor, const char *key, int64_t step, struct error *error)
{
    return advance(&cursor->newest, key, step, error);
}

void points_clear(struct points_cursor *cursor)
{
    json_decref(cursor->newest);
    json_decref(cursor->scanned);
    *cursor = (struct points_cursor){0};
}

void points_clean_key(char *key)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";

    while (*(key += strspn(key, allowed)))
        *key = '_';
}

static int visit_column(const struct walk *walk, const char *stream,
                        const struct metrics_table *table, const struct metrics_column *column)
{
    const bool is_time = strcmp(stream, METRICS_TIME) == 0;
    const int64_t every = is_time || strcmp(stream, "train") == 0
                              ? config_integer(walk->run->config, "track.every_steps")
                              : 1;
    char key[POINT_KEY_BYTES];

    if (column->side != 1 || (is_time && strcmp(column->name, "wall_time") == 0))
        return 0;
    snprintf(key, sizeof key, "%s/%s", stream, column->name);
    points_clean_key(key);

    int64_t newest = points_newest(walk->cursor, key);
    for (size_t row = 0; row < table->rows && table->steps[row] <= walk->last_step; row++) {
        struct point point = {key, table->steps[row], table->wall_times[row], column->values[row]};

        if (point.step <= newest || point.step % every != 0 || isnan(point.value))
            continue;
        if (isnan(point.date))
            point.date = tracked_start_date(walk->run);
        if (walk->visitor.visit(walk->visitor.context, &point, walk->error) < 0)
            return -1;
        newest = point.step;
    }
    return points_note(walk->cursor, key, newest, walk->error);
}

static int visit_stream(const struct walk *walk, const struct metrics_stream *stream)
{
    struct points_cursor *cursor = walk->cursor;
    const int64_t end = MIN_OF(stream->last_step, walk->last_step);

    /* The last row that was read may have gained columns since. */
    int64_t after = MAX_OF(step_under(cursor->scanned, stream->name) - 1, -1);

    while (after < end) {
        struct metrics_table table = {0};
        int result = tracked_may_go_on(walk->run, walk->error);

        if (result == 0)
            result = metrics_read(walk->run->metrics, stream->name, after, ROWS_AT_ONCE, &table,
                                  walk->error);
        for (size_t i = 0; result == 0 && i < table.column_count; i++)
            result = visit_column(walk, stream->name, &table, &table.columns[i]);

        after = result == 0 && table.rows > 0 ? table.steps[table.rows - 1] : end;
        metrics_table_release(&table);
        if (result < 0)
            return -1;
    }
    cursor->reached = MAX_OF(cursor->reached, end);
    return advance(&cursor->scanned, stream->name, end, walk->error);
}

static int compare_lengths(const void *first, const void *second)
{
    const size_t first_rows = ((const struct metrics_stream *)first)->rows;
    const size_t second_rows = ((const struct metrics_stream *)second)->rows;

    return (first_rows > second_rows) - (first_rows < second_rows);
}

int points_visit(const struct tracked_run *run, struct points_cursor *cursor, int64_t last_step,
                 struct points_visitor visitor, struct error *error)
{
    const struct walk walk = {run, cursor, last_step, visitor, error};
    struct metrics_stream *streams = NULL;
    const int count = metrics_streams(run->metrics, &streams, error);
    int result = count < 0 ? -1 : 0;

    /* The scores should not wait behind a million losses. */
    if (count > 0)
        qsort(streams, (size_t)count, sizeof *streams, compare_lengths);
    for (int i = 0; result == 0 && i < count; i++)
        result = visit_stream(&walk, &streams[i]);

    free(streams);
    return result;
}
