#include "data/image/resample.h"

#include "base/memory.h"

#include <string.h>

static inline void copy_each(uint8_t *to, size_t to_step, const uint8_t *from, ptrdiff_t from_step,
                             int count, size_t bytes)
{
    for (int pixel = 0; pixel < count; pixel++)
        memcpy(to + (size_t)pixel * to_step, from + pixel * from_step, bytes);
}

/* Copies a finished row to the result. Common sizes of pixel get loops of their own. */
static void deliver(const struct resampling *job, int row, const uint8_t *from, bool reversed)
{
    const int count = job->columns->outputs;
    const size_t bytes = job->pixel_bytes;
    const uint8_t *first = reversed ? from + (size_t)(count - 1) * bytes : from;
    const ptrdiff_t step = reversed ? -(ptrdiff_t)bytes : (ptrdiff_t)bytes;
    uint8_t *to = job->result + (size_t)row * job->row_step;

    if (!reversed && job->column_step == bytes)
        memcpy(to, from, (size_t)count * bytes);
    else if (bytes == 1)
        copy_each(to, job->column_step, first, step, count, 1);
    else if (bytes == 3)
        copy_each(to, job->column_step, first, step, count, 3);
    else if (bytes == 4)
        copy_each(to, job->column_step, first, step, count, 4);
    else
        copy_each(to, job->column_step, first, step, count, bytes);
}

static const uint8_t *copied_row(const struct resampling *job, int row)
{
    const int source_row = job->rows->reversed ? job->rows->outputs - 1 - row : row;

    return job->source + (size_t)source_row * job->source_stride;
}

static void make_row(const struct resampling *job, int row, uint8_t *to)
{
    const size_t columns = (size_t)job->columns->count;

    if (job->rows->copies)
        memcpy(to, copied_row(job, row), columns * job->pixel_bytes);
    else
        job->passes->down(job->rows, row, job->source, job->source_stride,
                          columns * (size_t)job->channels, to);
}

/* Down first: that pass is the cheaper, and it leaves the other only as many rows as the result. */
static void resample_strip(const struct resampling *job, int top, struct strip between,
                           struct strip done)
{
    const int rows = MIN_OF(job->rows->outputs - top, PASS_ROWS);
    const bool copies = job->columns->copies;
    const struct strip finished = copies ? between : done;

    for (int row = 0; row < rows; row++)
        make_row(job, top + row, between.first + (size_t)row * between.stride);
    if (!copies)
        job->passes->across(job->columns, job->channels, between, done);
    for (int row = 0; row < rows; row++)
        deliver(job, top + row, finished.first + (size_t)row * finished.stride,
                copies && job->columns->reversed);
}

int resample(const struct resampling *job, struct byte_buffer *scratch, struct error *error)
{
    const struct filter *columns = job->columns;

    if (job->rows->copies && columns->copies) {
        for (int row = 0; row < job->rows->outputs; row++)
            deliver(job, row, copied_row(job, row), columns->reversed);
        return 0;
    }

    const int reached = columns->count + (columns->copies ? 0 : columns->taps);
    struct strip between = {.stride = (size_t)reached * job->pixel_bytes + PASS_SLACK};
    struct strip done = {.stride = (size_t)columns->outputs * job->pixel_bytes + PASS_SLACK};

    if (byte_buffer_reserve(scratch, PASS_ROWS * (between.stride + done.stride), error) < 0)
        return -1;
    between.first = scratch->bytes;
    done.first = scratch->bytes + PASS_ROWS * between.stride;

    memset(between.first, 0, PASS_ROWS * between.stride);
    for (int top = 0; top < job->rows->outputs; top += PASS_ROWS)
        resample_strip(job, top, between, done);
    return 0;
}
