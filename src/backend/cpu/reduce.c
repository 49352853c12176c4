/* Reductions and cumulative sums along the middle of three axes. */
#include "backend/cpu/arithmetic.h"
#include "backend/cpu/map.h"
#include "backend/cpu/pieces.h"

#include <math.h>

enum {
    MAX_COLUMNS = 1024,
    TOGETHER = 4, /* rows that are added in fp32 before they join a sum in fp64 */
    SPARE = TOGETHER * MAX_COLUMNS,
    LONG_ROW = 16,
    MIN_PART_ROWS = 64
};

/* A unit is some columns of one outer place, for one part of the middle axis. */
struct job {
    int64_t outer, length, inner;
    int64_t blocks; /* of columns */
    bool by_rows;   /* it runs along neighbours */
    struct parts parts;
    size_t units;
    size_t pieces;
};

/* X, or else the chain that computes it. */
struct source {
    const struct cpu_call *call;
    struct chain *chain;
};

/* Rows of X as floats, where they lie or in `spare`. `stride` becomes that of what it returns. */
static const float *fetch_rows(struct source source, int64_t first, int64_t rows, int64_t columns,
                               int64_t *stride, float *spare)
{
    const int64_t apart = *stride;

    if (!source.chain) {
        const enum element element = source.call->op->operands[ROLE_X].view->element;
        const struct tile tile = {element_address(source.call->at[ROLE_X], element, first),
                                  element,
                                  rows,
                                  columns,
                                  apart,
                                  1};

        if (element == ELEMENT_F32)
            return tile.first;
        tile_load(&tile, spare, columns);
    } else if (apart == columns) {
        chain_compute(source.chain, first, rows * columns, spare);
    } else {
        for (int64_t row = 0; row < rows; row++)
            chain_compute(source.chain, first + row * apart, columns, spare + row * columns);
    }
    *stride = columns;
    return spare;
}

/* Some columns of one outer place, on their way down the middle axis. */
struct columns {
    int64_t count;
    double sums[MAX_COLUMNS];
    float largest[MAX_COLUMNS];
    float places[MAX_COLUMNS];
};

INLINE void add_rows(struct columns *columns, const float *x, int64_t rows, int64_t stride)
{
    for (; rows >= TOGETHER; rows -= TOGETHER, x += TOGETHER * stride) {
#pragma omp simd
        for (int64_t c = 0; c < columns->count; c++)
            columns->sums[c] += (x[c] + x[stride + c]) + (x[2 * stride + c] + x[3 * stride + c]);
    }
    for (; rows > 0; rows--, x += stride) {
#pragma omp simd
        for (int64_t c = 0; c < columns->count; c++)
            columns->sums[c] += x[c];
    }
}

/* Whether `value` takes over as the first maximum. */
INLINE bool exceeds(float value, float largest)
{
    return !(value <= largest) & (largest == largest);
}

INLINE void compare_row(struct columns *columns, const float *x, float place)
{
#pragma omp simd
    for (int64_t c = 0; c < columns->count; c++) {
        const bool wins = exceeds(x[c], columns->largest[c]);

        columns->largest[c] = pick(wins, x[c], columns->largest[c]);
        columns->places[c] = pick(wins, place, columns->places[c]);
    }
}

INLINE void accumulate_row(struct columns *columns, const float *x, float *y)
{
#pragma omp simd
    for (int64_t c = 0; c < columns->count; c++) {
        columns->sums[c] += x[c];
        y[c] = (float)columns->sums[c];
    }
}

/* Of `count` columns, from element `first` on. `y` is where their results begin. */
VECTORISED static void reduce_columns(struct source source, int64_t first, int64_t length,
                                      int64_t count, int64_t inner, float *y)
{
    const struct op *op = source.call->op;
    const int64_t batch = SPARE / count / TOGETHER * TOGETHER;
    struct columns columns;
    float spare[SPARE];

    columns.count = count;
    for (int64_t c = 0; c < count; c++) {
        columns.sums[c] = columns.places[c] = 0;
        columns.largest[c] = -INFINITY;
    }

    for (int64_t done = 0; done < length; done += batch) {
        const int64_t rows = MIN_OF(batch, length - done);
        int64_t stride = inner;
        const float *x = fetch_rows(source, first + done * inner, rows, count, &stride, spare);

        if (op->kind == OP_CUMSUM) {
            for (int64_t r = 0; r < rows; r++)
                accumulate_row(&columns, x + r * stride, y + (done + r) * inner);
        } else if (op->reduction == REDUCE_SUM) {
            add_rows(&columns, x, rows, stride);
        } else {
            for (int64_t r = 0; r < rows; r++)
                compare_row(&columns, x + r * stride, (float)(done + r));
        }
    }

    for (int64_t c = 0; op->kind == OP_REDUCE && c < count; c++)
        y[c] = op->reduction == REDUCE_SUM   ? (float)columns.sums[c]
               : op->reduction == REDUCE_MAX ? columns.largest[c]
                                             : columns.places[c];
}

/* A few columns would not fill a vector, so several rows are summed as one that is wider. */
static void sum_narrow_columns(struct source source, int64_t first, int64_t length, int64_t inner,
                               float *y)
{
    const int64_t wide = LONG_ROW * inner;
    const int64_t rest = length % LONG_ROW;
    float sums[(LONG_ROW + 1) * LONG_ROW];

    reduce_columns(source, first, length / LONG_ROW, wide, wide, sums);
    reduce_columns(source, first + (length - rest) * inner, rest, inner, inner, sums + wide);
    for (int64_t c = 0; c < inner; c++) {
        double sum = 0;

        for (int64_t at = c; at < wide + inner; at += inner)
            sum += sums[at];
        y[c] = (float)sum;
    }
}

INLINE float largest_of(const float *x, size_t count, float largest)
{
    int unordered = 0;

#pragma omp simd reduction(max : largest) reduction(| : unordered)
    for (size_t i = 0; i < count; i++) {
        largest = x[i] > largest ? x[i] : largest;
        unordered |= x[i] != x[i];
    }

    /* Which of two zeros wins would depend on the vectors' width. */
    return unordered ? NAN : largest + 0.0F;
}

/* Of so many rows of neighbours, which follow each other. Short ones are fetched together. */
VECTORISED static void reduce_rows(struct source source, int64_t first, int64_t rows,
                                   int64_t length, float *y)
{
    const bool sums = source.call->op->reduction == REDUCE_SUM;
    const int64_t end = first + rows * length;
    const float *x = NULL;
    float spare[SPARE];

    for (int64_t row = 0, fetched = first; row < rows; row++) {
        float largest = -INFINITY;
        double sum = 0;

        for (int64_t done = 0, count; done < length; done += count, first += count, x += count) {
            count = MIN_OF(LANE_RUN, length - done);
            if (!x || first + count > fetched) {
                int64_t many = MIN_OF(SPARE, end - first);

                fetched = first + many;
                x = fetch_rows(source, first, 1, many, &many, spare);
            }
            if (sums)
                sum += sum_by_lane(x, (size_t)count);
            else if (largest == largest)
                largest = largest_of(x, (size_t)count, largest);
        }
        y[row] = sums ? (float)sum : largest;
    }
}

/* Only a sum is cut into parts, and only if it has too few results to share. */
static struct job job_of(const struct op *op)
{
    const int64_t *extents = op->operands[ROLE_X].view->shape.extents;
    const bool reduces = op->kind == OP_REDUCE;
    struct job job = {extents[0], extents[1], extents[2], DIVIDE_UP(extents[2], MAX_COLUMNS)};
    const int64_t most = MIN_OF(job.length / MIN_PART_ROWS, job.length * job.inner / PIECE_SIZE);

    job.by_rows =
        reduces && job.inner == 1 && job.length >= LONG_ROW && op->reduction != REDUCE_ARGMAX;
    job.parts.floats = (size_t)(job.outer * job.inner);
    job.parts.count = reduces && op->reduction == REDUCE_SUM
                          ? parts_up_to((size_t)MIN_OF(most, MAX_PARTS / (job.outer * job.blocks)))
                          : 1;
    job.units = (size_t)(job.outer * job.blocks) * job.parts.count;
    return job;
}

struct room cpu_reduce_room(const struct op *op)
{
    const struct job job = job_of(op);

    return (struct room){.shared = parts_bytes(job.parts.count, job.parts.floats)};
}

static void reduce_unit(struct source source, const struct job *job, size_t unit)
{
    const struct op *op = source.call->op;
    const int64_t column = (int64_t)unit % job->blocks * MAX_COLUMNS;
    const size_t part = unit / (size_t)job->blocks % job->parts.count;
    const int64_t outer = (int64_t)(unit / (size_t)job->blocks / job->parts.count);
    const struct range rows = range_share((size_t)job->length, 1, job->parts.count, part);
    const int64_t first = (outer * job->length + (int64_t)rows.first) * job->inner + column;
    const int64_t length = (int64_t)rows.count;
    float *y =
        part_at(job->parts, part) + (op->kind == OP_CUMSUM ? first : outer * job->inner + column);

    if (job->by_rows)
        reduce_rows(source, first, 1, length, y);
    else if (op->kind == OP_REDUCE && op->reduction == REDUCE_SUM && job->inner < LONG_ROW &&
             length >= MIN_PART_ROWS)
        sum_narrow_columns(source, first, length, job->inner, y);
    else
        reduce_columns(source, first, length, MIN_OF(MAX_COLUMNS, job->inner - column), job->inner,
                       y);
}

static void reduce_piece(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct job *job = context;
    const struct range units = range_share(job->units, 1, job->pieces, piece);
    struct chain chain;
    const struct source source = {call, call->op->map.step_count > 0 ? &chain : NULL};

    if (source.chain)
        chain_begin(&chain, call);
    if (job->by_rows && job->parts.count == 1) {
        reduce_rows(source, (int64_t)units.first * job->length, (int64_t)units.count, job->length,
                    job->parts.result + units.first);
        return;
    }
    for (size_t unit = units.first; unit < units.first + units.count; unit++)
        reduce_unit(source, job, unit);
}

void cpu_reduce(const struct cpu_call *call)
{
    struct job job = job_of(call->op);
    const size_t count = (size_t)(job.outer * job.length * job.inner);

    job.parts.result = call->at[ROLE_Y];
    job.parts.others = call->shared;
    job.pieces = cpu_piece_count(call, (struct cut){job.units, count / job.units});
    cpu_each_piece(call, job.pieces, reduce_piece, &job);
    cpu_join(call, job.parts);
}
