/* A vector's worth of channels is copied out for a band of rows, so that it lies densely, in fp32
 * and with the padding at its sides. The sums for one row of the window then stay in registers. */
#include "backend/cpu/depthwise.h"

#include "backend/cpu/pieces.h"
#include "backend/cpu/prefetch.h"
#include "backend/cpu/tile.h"

enum {
    WIDTH = 16,        /* channels */
    MAX_TAPS = 7,      /* places in a row of the window that are summed at once */
    BAND_PIXELS = 800, /* of DY, which are summed in fp32 */
    MIN_BAND_ROWS = 4,
    CACHED_FLOATS = 48 << 10 /* of X in all its channels, beside the next band and those of DY */
};

/* The work space has the sums, then a band of X, then one of DY. */
struct layout {
    int band_rows;
    size_t x_row; /* floats, as are the rest */
    size_t x_floats;
    size_t dy_floats;
    size_t sum_count; /* doubles: by block of channels, place in the window, and channel */
};

/* Rows `first` up to `end` of DY, and the rows of X that their windows reach. */
struct band {
    int first;
    int end;
    int first_x;
    int end_x;
    size_t x_row;
    float *x;
    float *dy;
    struct prefetch *next; /* two: what follows in X and in DY, which is fetched row by row */
    size_t paces[2];
};

static int places_of(const struct op *op)
{
    return op->window.size[0] * op->window.size[1];
}

/* How many rows of X the windows of that many rows of DY span. */
static int reach_of(const struct window *window, int rows)
{
    return (rows - 1) * window->stride[0] + (window->size[0] - 1) * window->dilation[0] + 1;
}

static struct layout layout_of(const struct op *op)
{
    const size_t row =
        (size_t)op->in.width * (size_t)op->in.channels * (size_t)op->window.stride[0];
    const size_t cached =
        MAX_OF(CACHED_FLOATS / row, (size_t)MAX_OF(MIN_BAND_ROWS, op->window.size[0]));
    const int rows = (int)block_size(
        (size_t)op->out.height, MIN_OF(cached, (size_t)DIVIDE_UP(BAND_PIXELS, op->out.width)), 1);
    const size_t x_row = (size_t)(op->in.width + 2 * op->window.padding[1]) * WIDTH;

    return (struct layout){rows, x_row, x_row * MIN_OF(reach_of(&op->window, rows), op->in.height),
                           (size_t)rows * op->out.width * WIDTH,
                           (size_t)ROUND_UP(op->in.channels, WIDTH) * places_of(op)};
}

bool depthwise_suits(const struct op *op)
{
    return op->groups > 1 && op->groups == op->in.channels && op->groups == op->out.channels;
}

static size_t own_bytes(const struct op *op)
{
    const struct layout layout = layout_of(op);

    return layout.sum_count * sizeof(double) + (layout.x_floats + layout.dy_floats) * sizeof(float);
}

static size_t bands_of_sample(const struct op *op)
{
    return (size_t)DIVIDE_UP(op->out.height, layout_of(op).band_rows);
}

/* Each has some bands. Many channels can be dealt out by themselves. */
static struct parts parts_of(const struct op *op)
{
    const size_t lines = (size_t)DIVIDE_UP(op->in.channels, WIDTH);
    const size_t most =
        MIN_OF((size_t)op->in.samples * bands_of_sample(op),
               MIN_OF(extent_pixels(op->out) / BAND_PIXELS, 4 * (size_t)MAX_PARTS / lines));

    return (struct parts){parts_up_to(most), (size_t)op->in.channels * (size_t)places_of(op)};
}

struct room depthwise_room(const struct op *op)
{
    const struct parts parts = parts_of(op);

    return (struct room){own_bytes(op), parts_bytes(parts.count, parts.floats)};
}

/* For `taps` places of the window, from that row and column on. */
INLINE void add_taps(const struct op *op, const struct band *band, int row, int column, int taps,
                     double *totals)
{
    const struct window *window = &op->window;
    const size_t step = (size_t)window->stride[1] * WIDTH;
    const size_t gap = (size_t)window->dilation[1] * WIDTH;
    const size_t row_floats = (size_t)op->out.width * WIDTH;
    float sums[MAX_TAPS][WIDTH];

    UNROLLED
    for (int tap = 0; tap < taps; tap++) {
#pragma omp simd
        for (int c = 0; c < WIDTH; c++)
            sums[tap][c] = 0;
    }

    for (int y = band->first; y < band->end; y++) {
        const int from = y * window->stride[0] - window->padding[0] + row * window->dilation[0];

        prefetch_next(&band->next[0], band->paces[0]);
        prefetch_next(&band->next[1], band->paces[1]);
        if (from < band->first_x || from >= band->end_x)
            continue;

        const float *x = band->x + (from - band->first_x) * band->x_row + column * gap;
        const float *dy = band->dy + (y - band->first) * row_floats;

        for (const float *end = dy + row_floats; dy < end; dy += WIDTH, x += step) {
            UNROLLED
            for (int tap = 0; tap < taps; tap++) {
#pragma omp simd
                for (int c = 0; c < WIDTH; c++)
                    sums[tap][c] += dy[c] * x[tap * gap + c];
            }
        }
    }

    totals += (size_t)(row * window->size[1] + column) * WIDTH;
    UNROLLED
    for (int tap = 0; tap < taps; tap++) {
#pragma omp simd
        for (int c = 0; c < WIDTH; c++)
            totals[tap * WIDTH + c] += sums[tap][c];
    }
}

VECTORISED static void add_band(const struct op *op, const struct band *band, double *totals)
{
    const int columns = op->window.size[1];

    for (int row = 0; row < op->window.size[0]; row++) {
        int column = 0;

        for (; column + MAX_TAPS <= columns; column += MAX_TAPS)
            add_taps(op, band, row, column, MAX_TAPS, totals);
        for (; column + 5 <= columns; column += 5)
            add_taps(op, band, row, column, 5, totals);
        for (; column + 3 <= columns; column += 3)
            add_taps(op, band, row, column, 3, totals);
        for (; column < columns; column++)
            add_taps(op, band, row, column, 1, totals);
    }
}

/* Rows are counted through the samples. */
static void load_rows(const struct cpu_call *call, enum op_role role, int64_t row, int rows,
                      int channel, float *to)
{
    const struct extent extent = role == ROLE_X ? call->op->in : call->op->out;
    struct tile tile = tile_of_run(call->at[role], call->bf16 ? ELEMENT_BF16 : ELEMENT_F32,
                                   row * extent.width * extent.channels + channel,
                                   MIN_OF(WIDTH, extent.channels - channel));

    tile.rows = (int64_t)rows * extent.width;
    tile.row_stride = extent.channels;
    tile_load(&tile, to, WIDTH);
}

/* So many rows from that one on, if the tensor has them. */
static struct prefetch rows_to_fetch(const struct cpu_call *call, enum op_role role, int64_t row,
                                     int rows)
{
    const struct extent extent = role == ROLE_X ? call->op->in : call->op->out;
    const size_t bytes = (size_t)extent.width * extent.channels * activation_bytes(call->bf16);
    const int64_t left = (int64_t)extent.samples * extent.height - row;

    return (struct prefetch){(const float *)((const char *)call->at[role] + row * bytes),
                             (size_t)MIN_OF(rows, left) * bytes / (LINE * sizeof(float))};
}

static void add_channels(const struct cpu_call *call, struct band *band, int64_t sample,
                         struct range channels, double *totals)
{
    const struct op *op = call->op;
    float *inside = band->x + (size_t)op->window.padding[1] * WIDTH;
    const int rows = band->end - band->first;
    const size_t turns =
        DIVIDE_UP(channels.count, WIDTH) * (size_t)rows * (size_t)op->window.size[0];
    struct prefetch next[] = {
        rows_to_fetch(call, ROLE_X, sample * op->in.height + MAX_OF(band->end_x, 0),
                      rows * op->window.stride[0]),
        rows_to_fetch(call, ROLE_DY, sample * op->out.height + band->end, rows)};

    band->next = next;
    for (int i = 0; i < 2; i++)
        band->paces[i] =
            channels.count == (size_t)op->in.channels ? DIVIDE_UP(next[i].lines, turns) : 0;
    for (int channel = (int)channels.first; channel < (int)(channels.first + channels.count);
         channel += WIDTH) {
        for (int y = band->first_x; y < band->end_x; y++)
            load_rows(call, ROLE_X, sample * op->in.height + y, 1, channel,
                      inside + (y - band->first_x) * band->x_row);
        load_rows(call, ROLE_DY, sample * op->out.height + band->first, band->end - band->first,
                  channel, band->dy);
        add_band(op, band, totals + (size_t)channel * places_of(op));
    }
    band->next = NULL;
}

struct job {
    struct parts parts;
    size_t sides; /* among which the channels are dealt out */
};

static void add_part(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct job *job = context;
    const struct op *op = call->op;
    const struct layout layout = layout_of(op);
    const size_t places = (size_t)places_of(op);
    const size_t each = bands_of_sample(op);
    const struct range bands =
        range_share((size_t)op->in.samples * each, 1, job->parts.count, piece / job->sides);
    const struct range channels =
        range_share((size_t)op->in.channels, WIDTH, job->sides, piece % job->sides);
    double *totals = memset(call->work, 0, own_bytes(op));
    float *gradient = part_at(job->parts, piece / job->sides);
    struct band band = {.x_row = layout.x_row, .x = (float *)(totals + layout.sum_count)};

    band.dy = band.x + layout.x_floats;
    for (size_t index = bands.first; index < bands.first + bands.count; index++) {
        band.first = (int)(index % each) * layout.band_rows;
        band.end = MIN_OF(band.first + layout.band_rows, op->out.height);

        const int top = band.first * op->window.stride[0] - op->window.padding[0];
        band.first_x = MAX_OF(top, 0);
        band.end_x = MIN_OF(top + reach_of(&op->window, band.end - band.first), op->in.height);
        add_channels(call, &band, (int64_t)(index / each), channels, totals);
    }

    for (size_t c = channels.first; c < channels.first + channels.count; c++) {
        for (size_t place = 0; place < places; place++)
            gradient[c * places + place] =
                (float)totals[(c / WIDTH * places + place) * WIDTH + c % WIDTH];
    }
}

void depthwise_run(const struct cpu_call *call)
{
    const size_t channels = (size_t)call->op->in.channels;
    struct job job = {parts_of(call->op)};

    job.parts.result = call->at[ROLE_DWEIGHT];
    job.parts.others = call->shared;
    job.sides = cpu_grid(call, job.parts.count, (struct grid){1, DIVIDE_UP(channels, WIDTH)},
                         channels, channels)
                    .across;
    cpu_each_piece(call, job.parts.count * job.sides, add_part, &job);
    cpu_join(call, job.parts);
}
