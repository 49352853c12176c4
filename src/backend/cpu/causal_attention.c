/* Causal attention and its gradient, a tile of scores at a time, in fp32.
 *
 * A tile has a row for each key and a column for each query, so vectors run across the queries and
 * no sum runs along one. A head's keys and values are copied once, and stay in the second cache. */
#include "backend/cpu/arithmetic.h"
#include "backend/cpu/pieces.h"
#include "backend/cpu/tile.h"

#include <Random123/philox.h>
#include <math.h>

enum {
    TILE = 64,
    WIDTH = 16, /* columns are multiplied in runs of so many, */
    STRIP = 4,  /* and rows in strips */
    WORDS = 4,  /* in a block of Philox */
    MIN_PART_TILES = 8,
    PARTS_FLOATS = 1 << 22 /* or more, up to twice as many as the queries have */
};

/* The work space. Tokens are filled up with zeros to whole tiles, and channels to whole runs. */
struct head {
    const struct cpu_call *call;
    size_t tokens;
    size_t channels; /* once filled up */
    bool wide;       /* the registers hold a strip of a whole tile */
    bool drops;      /* else `kept` is not filled in */
    int64_t sample;
    int64_t index; /* among the heads of queries */

    float *keys, *values, *d_keys, *d_values; /* a row for each token */
    float *query_rows, *dy_rows;              /* likewise, of one tile */
    float *queries, *dy, *sums;               /* of one tile, with a row for each channel */
    float (*scores)[TILE], (*slopes)[TILE], (*kept)[TILE];
};

/* The result and the right factor have rows without gaps. */
struct product {
    float *result;
    size_t rows;
    size_t columns;
    size_t depth;
    const float *left;
    bool transposed; /* the left factor lies `depth` by `rows` */
    const float *right;
    bool add;
};

INLINE void multiply_strip(const struct product *product, size_t row, size_t column, int runs)
{
    const size_t down = product->transposed ? 1 : product->depth;
    const size_t along = product->transposed ? product->rows : 1;
    const size_t stride = product->columns;
    const float *left = product->left + row * down;
    const float *right = product->right + column;
    float *result = product->result + row * stride + column;
    float sums[STRIP * TILE / WIDTH][WIDTH];

    UNROLLED
    for (int run = 0; run < STRIP * runs; run++) {
#pragma omp simd
        for (int i = 0; i < WIDTH; i++)
            sums[run][i] = 0;
    }
    for (size_t k = product->depth; k > 0; k--, left += along, right += stride) {
        UNROLLED
        for (int run = 0; run < STRIP * runs; run++) {
#pragma omp simd
            for (int i = 0; i < WIDTH; i++)
                sums[run][i] += left[run / runs * down] * right[run % runs * WIDTH + i];
        }
    }

    const bool add = product->add;
    UNROLLED
    for (int run = 0; run < STRIP * runs; run++) {
        float *to = result + run / runs * stride + (size_t)(run % runs) * WIDTH;

#pragma omp simd
        for (int i = 0; i < WIDTH; i++)
            to[i] = sums[run][i] + pick(add, to[i], 0);
    }
}

VECTORISED static void multiply(const struct head *head, struct product product)
{
    size_t column = 0;

    for (; head->wide && column + TILE <= product.columns; column += TILE) {
        for (size_t row = 0; row < product.rows; row += STRIP)
            multiply_strip(&product, row, column, TILE / WIDTH);
    }
    for (; column < product.columns; column += WIDTH) {
        for (size_t row = 0; row < product.rows; row += STRIP)
            multiply_strip(&product, row, column, 1);
    }
}

/* A tile: some keys' rows times the queries' columns. */
static void meet(const struct head *head, float (*tile)[TILE], const float *rows,
                 const float *columns)
{
    multiply(head, (struct product){tile[0], TILE, TILE, head->channels, rows, false, columns});
}

/* Adds to each query's sum the keys' rows, weighted by the tile. */
static void add_by_query(const struct head *head, float (*tile)[TILE], const float *rows)
{
    multiply(head,
             (struct product){head->sums, head->channels, TILE, TILE, rows, true, tile[0], true});
}

/* Adds to each key's sum the queries' rows, weighted by the tile. */
static void add_by_key(const struct head *head, float *sums, float (*tile)[TILE], const float *rows)
{
    multiply(head, (struct product){sums, TILE, head->channels, TILE, tile[0], false, rows, true});
}

/* Of an operand: at most `count` tokens of a head, from `first` on. */
static struct tile tokens_of(const struct head *head, int role, int64_t index, size_t first,
                             size_t count)
{
    const struct view *view = head->call->op->operands[role].view;
    const int64_t *strides = view->strides;
    const int64_t start =
        head->sample * strides[0] + (int64_t)first * strides[1] + index * strides[2];

    return (struct tile){element_address(head->call->at[role], view->element, start),
                         view->element,
                         (int64_t)MIN_OF(count, head->tokens - first),
                         view->shape.extents[3],
                         strides[1],
                         strides[3]};
}

static struct tile transposed(struct tile tile)
{
    return (struct tile){tile.first, tile.element,       tile.columns,
                         tile.rows,  tile.column_stride, tile.row_stride};
}

/* A tile of the queries' tokens, as rows unless those are NULL, and as columns. */
static void load_tile(const struct head *head, int role, size_t first, float *rows, float *columns)
{
    const struct tile tile = tokens_of(head, role, head->index, first, TILE);
    const struct tile turned = transposed(tile);

    memset(columns, 0, TILE * head->channels * sizeof(float));
    tile_load(&turned, columns, TILE);
    if (rows) {
        memset(rows, 0, TILE * head->channels * sizeof(float));
        tile_load(&tile, rows, (int64_t)head->channels);
    }
}

static void store_sums_as(const struct head *head, int role, size_t first)
{
    const struct tile turned = transposed(tokens_of(head, role, head->index, first, TILE));

    tile_store(&turned, head->sums, TILE);
}

/* What dropout multiplies each weight of the tile by. */
VECTORISED static void draw_kept(const struct head *head, size_t first_query, size_t first_key)
{
    const struct cpu_call *call = head->call;

    if (!head->drops)
        return;

    const uint64_t seed = call->op->seed + (uint64_t)head->index;
    const philox4x32_key_t key = {{(uint32_t)seed, (uint32_t)(seed >> 32)}};
    const uint32_t sample = (uint32_t)(call->first_sample + head->sample);
    const uint32_t step = (uint32_t)((const struct step_controls *)call->at[ROLE_CONTROLS])->step;
    const uint32_t threshold = op_drop_threshold(call->op);
    const float factor = 1 / (1 - call->op->probability);
    float(*kept)[TILE] = head->kept;

    for (size_t k = 0; k < TILE; k += WORDS) {
        for (uint32_t q = 0; q < TILE; q++) {
            const philox4x32_ctr_t counter = {
                {(uint32_t)((first_key + k) / WORDS), sample, step, (uint32_t)first_query + q}};
            const philox4x32_ctr_t drawn = philox4x32(counter, key);

            for (size_t word = 0; word < WORDS; word++)
                kept[k + word][q] = drawn.v[word] < threshold ? 0 : factor;
        }
    }
}

/* The scores of a tile, scaled, and -infinity where a key comes after its query. */
INLINE void score(const struct head *head, size_t first_query, size_t first_key)
{
    const float scale = head->call->op->scale;
    const int lead = first_key == first_query ? 0 : TILE;
    float(*scores)[TILE] = head->scores;

    meet(head, scores, head->keys + first_key * head->channels, head->queries);
    draw_kept(head, first_query, first_key);
    for (int k = 0; k < TILE; k++) {
#pragma omp simd
        for (int q = 0; q < TILE; q++)
            scores[k][q] = pick(k <= q + lead, scores[k][q] * scale, -INFINITY);
    }
}

INLINE void scale_sums(const struct head *head, const float *factors)
{
    for (float *row = head->sums; row < head->sums + head->channels * TILE; row += TILE) {
#pragma omp simd
        for (int q = 0; q < TILE; q++)
            row[q] *= factors[q];
    }
}

static float *saved_of(const struct head *head, size_t first)
{
    const int64_t heads = head->call->op->operands[ROLE_SAVED].view->shape.extents[1];

    return (float *)head->call->at[ROLE_SAVED] +
           (size_t)(head->sample * heads + head->index) * head->tokens + first;
}

/* The softmax is extended tile by tile: where a peak rises, what has been summed shrinks. */
VECTORISED static void attend(const struct head *head, size_t first)
{
    float(*scores)[TILE] = head->scores;
    float(*kept)[TILE] = head->kept;
    const bool drops = head->drops;
    float peaks[TILE];
    float totals[TILE] = {0};
    float factors[TILE];

    for (int q = 0; q < TILE; q++)
        peaks[q] = -INFINITY;
    load_tile(head, ROLE_ARGUMENT, first, NULL, head->queries);

    for (size_t key = 0; key <= first; key += TILE) {
        score(head, first, key);
        memcpy(factors, peaks, sizeof peaks);
        for (int k = 0; k < TILE; k++) {
#pragma omp simd
            for (int q = 0; q < TILE; q++)
                peaks[q] = at_least(peaks[q], scores[k][q]);
        }
#pragma omp simd
        for (int q = 0; q < TILE; q++) {
            factors[q] = decay(factors[q] - peaks[q]);
            totals[q] *= factors[q];
        }
        for (int k = 0; k < TILE; k++) {
#pragma omp simd
            for (int q = 0; q < TILE; q++) {
                const float weight = decay(scores[k][q] - peaks[q]);

                totals[q] += weight;
                scores[k][q] = weight * pick(drops, kept[k][q], 1);
            }
        }
        scale_sums(head, factors);
        add_by_query(head, scores, head->values + key * head->channels);
    }

    for (int q = 0; q < TILE; q++)
        factors[q] = 1 / totals[q];
    for (size_t q = 0; q < MIN_OF(TILE, head->tokens - first); q++)
        saved_of(head, first)[q] = (float)(peaks[q] + log((double)totals[q]));
    scale_sums(head, factors);
    store_sums_as(head, ROLE_Y, first);
}

VECTORISED static void attend_back(const struct head *head, size_t first)
{
    const float scale = head->call->op->scale;
    float(*scores)[TILE] = head->scores;
    float(*slopes)[TILE] = head->slopes;
    float(*kept)[TILE] = head->kept;
    const bool drops = head->drops;
    float logarithms[TILE] = {0};
    float means[TILE] = {0}; /* of the weights' gradients, under the weights: Y times DY */

    memcpy(logarithms, saved_of(head, first), MIN_OF(TILE, head->tokens - first) * sizeof(float));
    load_tile(head, ROLE_DY, first, head->dy_rows, head->dy);
    load_tile(head, ROLE_Y, first, NULL, head->queries);
    for (size_t start = 0; start < head->channels * TILE; start += TILE) {
#pragma omp simd
        for (int q = 0; q < TILE; q++)
            means[q] += head->queries[start + q] * head->dy[start + q];
    }
    load_tile(head, ROLE_ARGUMENT, first, head->query_rows, head->queries);

    for (size_t key = 0; key <= first; key += TILE) {
        const size_t start = key * head->channels;

        score(head, first, key);
        meet(head, slopes, head->values + start, head->dy);
        for (int k = 0; k < TILE; k++) {
#pragma omp simd
            for (int q = 0; q < TILE; q++) {
                const float weight = decay(scores[k][q] - logarithms[q]);

                slopes[k][q] =
                    weight * (slopes[k][q] * pick(drops, kept[k][q], 1) - means[q]) * scale;
                scores[k][q] = weight * pick(drops, kept[k][q], 1);
            }
        }
        add_by_query(head, slopes, head->keys + start);
        add_by_key(head, head->d_keys + start, slopes, head->query_rows);
        add_by_key(head, head->d_values + start, scores, head->dy_rows);
    }
    store_sums_as(head, ROLE_DARGUMENT, first);
}

/* A unit is a head of keys and values in one sample. Where those are few, its tiles of queries are
 * dealt out in turn among parts, whose gradients of the keys and values lie in shared work space.
 */
struct job {
    size_t whole; /* the floats of a head's keys, */
    size_t tile;  /* and of a tile of queries */
    size_t shared_heads;
    size_t group; /* heads of queries for each of those */
    size_t units;
    size_t parts;
    bool back;
};

static struct job job_of(const struct op *op)
{
    const int64_t *extents = op->operands[ROLE_ARGUMENT].view->shape.extents;
    const size_t tiles = DIVIDE_UP((size_t)extents[1], TILE);
    struct job job = {
        .tile = TILE * ROUND_UP((size_t)extents[3], WIDTH),
        .shared_heads = (size_t)op->operands[ROLE_ARGUMENT + 1].view->shape.extents[2],
        .back = op->kind == OP_CAUSAL_ATTENTION_BACK,
    };

    job.whole = tiles * job.tile;
    job.group = (size_t)extents[2] / job.shared_heads;
    job.units = (size_t)extents[0] * job.shared_heads;

    const size_t useful = MIN_OF(job.group * tiles / MIN_PART_TILES, MAX_PARTS / job.units);
    const size_t fitting = MAX_OF(PARTS_FLOATS / (2 * job.units * job.whole), job.group);
    job.parts = parts_up_to(MIN_OF(useful, fitting));
    return job;
}

struct room cpu_causal_attention_room(const struct op *op)
{
    const struct job job = job_of(op);

    return (struct room){
        (4 * job.whole + 5 * job.tile) * sizeof(float) + 3 * sizeof(float[TILE][TILE]),
        job.back && job.parts > 1 ? job.units * job.parts * 2 * job.whole * sizeof(float) : 0};
}

static struct head head_in_work(const struct cpu_call *call, size_t whole, size_t tile)
{
    float *work = call->work;
    float *tiles = work + 4 * whole;
    float(*squares)[TILE][TILE] = (float(*)[TILE][TILE])(tiles + 5 * tile);

    return (struct head){
        .call = call,
        .tokens = (size_t)call->op->operands[ROLE_ARGUMENT].view->shape.extents[1],
        .channels = tile / TILE,
        .wide = cpu_isa() == ISA_AVX512,
        .drops = call->training && call->op->probability > 0,
        .keys = work,
        .values = work + whole,
        .d_keys = work + 2 * whole,
        .d_values = work + 3 * whole,
        .query_rows = tiles,
        .dy_rows = tiles + tile,
        .queries = tiles + 2 * tile,
        .dy = tiles + 3 * tile,
        .sums = tiles + 4 * tile,
        .scores = squares[0],
        .slopes = squares[1],
        .kept = squares[2],
    };
}

static struct head head_of(const struct cpu_call *call, const struct job *job, size_t unit,
                           size_t part)
{
    struct head head = head_in_work(call, job->whole, job->tile);

    head.sample = (int64_t)(unit / job->shared_heads);
    if (job->back && job->parts > 1) {
        head.d_keys = (float *)call->shared + (unit * job->parts + part) * 2 * job->whole;
        head.d_values = head.d_keys + job->whole;
    }
    return head;
}

/* Joins a unit's parts. */
static void store_gradients(const struct cpu_call *call, const void *context, size_t unit)
{
    const struct job *job = context;
    const struct head head = head_of(call, job, unit, 0);

    cpu_join(call,
             (struct parts){job->parts, 2 * job->whole, head.d_keys, head.d_keys + 2 * job->whole});
    for (int i = 1; i < 3; i++) {
        const struct tile to = tokens_of(&head, ROLE_DARGUMENT + i,
                                         (int64_t)(unit % job->shared_heads), 0, head.tokens);

        tile_store(&to, i == 1 ? head.d_keys : head.d_values, (int64_t)head.channels);
    }
}

static void attend_part(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct job *job = context;
    const size_t unit = piece / job->parts;
    const size_t shared = unit % job->shared_heads;
    const size_t tiles = job->whole / job->tile;
    struct head head = head_of(call, job, unit, piece % job->parts);

    memset(head.keys, 0, 2 * job->whole * sizeof(float));
    if (job->back)
        memset(head.d_keys, 0, 2 * job->whole * sizeof(float));
    for (int i = 1; i < 3; i++) {
        const struct tile from =
            tokens_of(&head, ROLE_ARGUMENT + i, (int64_t)shared, 0, head.tokens);

        tile_load(&from, i == 1 ? head.keys : head.values, (int64_t)head.channels);
    }

    for (size_t turn = piece % job->parts; turn < job->group * tiles; turn += job->parts) {
        head.index = (int64_t)(shared * job->group + turn % job->group);
        memset(head.sums, 0, job->tile * sizeof(float));
        (job->back ? attend_back : attend)(&head, turn / job->group * TILE);
    }
    if (job->back && job->parts == 1)
        store_gradients(call, job, unit);
}

void cpu_causal_attention(const struct cpu_call *call)
{
    const struct job job = job_of(call->op);

    cpu_each_piece(call, job.units * job.parts, attend_part, &job);
    if (job.back && job.parts > 1)
        cpu_each_piece(call, job.units, store_gradients, &job);
}
