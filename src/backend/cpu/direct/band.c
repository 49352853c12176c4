#include "backend/cpu/direct/band.h"

#include "backend/cpu/pieces.h"
#include "backend/cpu/prefetch.h"

enum {
    CACHED_FLOATS = 64 << 10,
    MIN_BAND_PIXELS = 256 /* with fewer, each would read the weights for too little work */
};

static struct axis forward_axis(int inputs, int outputs, int size, int stride, int padding,
                                int dilation)
{
    return (struct axis){.source_size = inputs,
                         .count = outputs,
                         .taps = size,
                         .start = -padding,
                         .stride = stride,
                         .gap = dilation,
                         .window = size,
                         .weight_step = 1,
                         .result_size = outputs,
                         .result_step = 1};
}

static struct correlation forward_of(const struct op *op)
{
    const struct window *window = &op->window;
    const struct depth depth = op_depth(op);
    const int volumes = op->in.samples / depth.in_slices;

    return (struct correlation){
        {forward_axis(volumes, volumes, 1, 1, 0, 1),
         forward_axis(depth.in_slices, depth.out_slices, depth.size, depth.stride, depth.padding,
                      depth.dilation),
         forward_axis(op->in.height, op->out.height, window->size[0], window->stride[0],
                      window->padding[0], window->dilation[0]),
         forward_axis(op->in.width, op->out.width, window->size[1], window->stride[1],
                      window->padding[1], window->dilation[1])},
        (size_t)op->in.channels,
        (size_t)op->out.channels};
}

static int phases_of(const struct axis *forward)
{
    return MIN_OF(forward->stride, forward->source_size);
}

/* It takes the window's places from the last to the first, and so goes forward through DY. */
static struct axis backward_axis(const struct axis *forward, int phase)
{
    struct axis axis = {.source_size = forward->count,
                        .count = DIVIDE_UP(forward->source_size - phase, forward->stride),
                        .stride = 1,
                        .gap = 1,
                        .window = forward->window,
                        .result_size = forward->source_size,
                        .first_result = phase,
                        .result_step = forward->stride};

    for (int place = forward->window - 1; place >= 0; place--) {
        const int reach = phase - forward->start - place * forward->gap;

        if (reach % forward->stride != 0)
            continue;
        if (axis.taps == 0) {
            axis.start = reach / forward->stride;
            axis.first_weight = place;
        } else if (axis.taps == 1) {
            axis.gap = reach / forward->stride - axis.start;
            axis.weight_step = place - axis.first_weight;
        }
        axis.taps++;
    }
    return axis;
}

size_t correlation_phases(const struct op *op)
{
    const struct correlation forward = forward_of(op);
    size_t phases = 1;

    for (int i = 0; i < AXES && op->kind == OP_CONVOLUTION_DATA; i++)
        phases *= (size_t)phases_of(&forward.axes[i]);
    return phases;
}

/* The places of the copy that so many results need. */
static size_t spread_of(const struct axis *axis, int count, bool unfolded)
{
    if (unfolded || axis->taps == 0)
        return (size_t)count * (size_t)axis->taps;
    return (size_t)(count - 1) * (size_t)axis->stride + (size_t)(axis->taps - 1) * axis->gap + 1;
}

/* A band has whole rows unless it lies in one, and so on outwards, so its results follow each
 * other.
 */
static void choose_band(struct correlation *correlation, size_t pixels)
{
    for (struct axis *axis = correlation->axes + AXES; axis-- > correlation->axes;) {
        axis->band = (int)block_size((size_t)axis->count, MAX_OF(pixels, 1), 1);
        axis->unfolded = spread_of(axis, axis->band, true) < spread_of(axis, axis->band, false);
        pixels /= (size_t)axis->count;
    }
}

struct correlation correlation_of(const struct op *op, size_t phase, size_t max_pixels)
{
    struct correlation correlation = forward_of(op);
    size_t pixels = MAX_BAND_PIXELS;

    if (op->kind == OP_CONVOLUTION_DATA) {
        correlation.source_channels = (size_t)op->out.channels;
        correlation.result_channels = (size_t)op->in.channels;
        for (struct axis *axis = correlation.axes + AXES; axis-- > correlation.axes;) {
            const size_t phases = (size_t)phases_of(axis);

            *axis = backward_axis(axis, (int)(phase % phases));
            phase /= phases;
        }
    }

    choose_band(&correlation, pixels);
    while (pixels > MIN_BAND_PIXELS && band_floats(&correlation) > CACHED_FLOATS)
        choose_band(&correlation, pixels /= 2);
    choose_band(&correlation, MIN_OF(pixels, max_pixels));
    return correlation;
}

size_t correlation_taps(const struct correlation *correlation)
{
    size_t taps = 1;

    for (int i = 0; i < AXES; i++)
        taps *= (size_t)correlation->axes[i].taps;
    return taps;
}

size_t correlation_pixels(const struct correlation *correlation)
{
    size_t pixels = 1;

    for (int i = 0; i < AXES; i++)
        pixels *= (size_t)correlation->axes[i].count;
    return pixels;
}

/* Floats from one place of the copy to the next along that axis; for -1, all of it. */
static size_t copy_step(const struct correlation *correlation, int along)
{
    size_t step = correlation->source_channels;

    for (const struct axis *axis = correlation->axes + along + 1; axis < correlation->axes + AXES;
         axis++)
        step *= spread_of(axis, axis->band, axis->unfolded);
    return step;
}

ptrdiff_t tap_offset(const struct correlation *correlation, size_t tap)
{
    size_t offset = 0;
    size_t step = correlation->source_channels;

    for (const struct axis *axis = correlation->axes + AXES; axis-- > correlation->axes;) {
        offset += tap % (size_t)axis->taps * (axis->unfolded ? 1 : (size_t)axis->gap) * step;
        step *= spread_of(axis, axis->band, axis->unfolded);
        tap /= (size_t)axis->taps;
    }
    return (ptrdiff_t)offset;
}

size_t tap_place(const struct correlation *correlation, size_t tap)
{
    size_t place = 0;
    size_t step = 1;

    for (const struct axis *axis = correlation->axes + AXES; axis-- > correlation->axes;) {
        place += (size_t)(axis->first_weight + (int)(tap % axis->taps) * axis->weight_step) * step;
        step *= (size_t)axis->window;
        tap /= (size_t)axis->taps;
    }
    return place;
}

size_t tap_run(const struct correlation *correlation)
{
    const struct axis *across = &correlation->axes[AXES - 1];

    return across->unfolded || across->gap == 1 ? (size_t)across->taps : 1;
}

size_t band_count(const struct correlation *correlation)
{
    size_t count = 1;

    for (int i = 0; i < AXES; i++)
        count *= (size_t)DIVIDE_UP(correlation->axes[i].count, correlation->axes[i].band);
    return count;
}

struct band band_at(const struct correlation *correlation, size_t index)
{
    struct band band = {.pixels = 1};

    for (int i = AXES - 1; i >= 0; i--) {
        const struct axis *axis = &correlation->axes[i];
        const size_t bands = (size_t)DIVIDE_UP(axis->count, axis->band);

        band.first[i] = (int)(index % bands) * axis->band;
        band.count[i] = MIN_OF(axis->band, axis->count - band.first[i]);
        band.pixels *= (size_t)band.count[i];
        index /= bands;
    }
    return band;
}

size_t band_floats(const struct correlation *correlation)
{
    return ROUND_UP(copy_step(correlation, -1) + LINE, LINE);
}

/* The place in the source that one of the copy has, or -1 in the padding. */
INLINE ptrdiff_t source_of(const struct axis *axis, int first, size_t place)
{
    const ptrdiff_t start = axis->start + (ptrdiff_t)first * axis->stride;
    const ptrdiff_t source = axis->unfolded
                                 ? start + (ptrdiff_t)(place / axis->taps) * axis->stride +
                                       (ptrdiff_t)(place % axis->taps) * axis->gap
                                 : start + (ptrdiff_t)place;

    return source >= 0 && source < axis->source_size ? source : -1;
}

/* `row` is NULL in the padding. */
static void copy_row(const struct correlation *correlation, const struct band *band,
                     const float *row, float *copy)
{
    const struct axis *axis = &correlation->axes[AXES - 1];
    const ptrdiff_t places = (ptrdiff_t)spread_of(axis, band->count[AXES - 1], axis->unfolded);
    const ptrdiff_t channels = (ptrdiff_t)correlation->source_channels;
    const size_t pixel = (size_t)channels * sizeof *row;

    if (row && axis->unfolded) {
        for (ptrdiff_t place = 0; place < places; place++, copy += channels) {
            const ptrdiff_t source = source_of(axis, band->first[AXES - 1], (size_t)place);

            if (source < 0)
                memset(copy, 0, pixel);
            else
                memcpy(copy, row + source * channels, pixel);
        }
        return;
    }

    const ptrdiff_t start = axis->start + (ptrdiff_t)band->first[AXES - 1] * axis->stride;
    const ptrdiff_t first = row ? MIN_OF(MAX_OF(-start, 0), places) : places;
    const ptrdiff_t end = MAX_OF(MIN_OF(axis->source_size - start, places), first);

    memset(copy, 0, (size_t)first * pixel);
    if (end > first)
        memcpy(copy + first * channels, row + (start + first) * channels,
               (size_t)(end - first) * pixel);
    memset(copy + end * channels, 0, (size_t)(places - end) * pixel);
}

void band_copy(const struct correlation *correlation, const struct band *band, const float *source,
               float *copy)
{
    const struct axis *axes = correlation->axes;
    const size_t source_row = (size_t)axes[3].source_size * correlation->source_channels;
    const size_t steps[] = {copy_step(correlation, 0), copy_step(correlation, 1),
                            copy_step(correlation, 2)};
    const size_t slices = spread_of(&axes[1], band->count[1], axes[1].unfolded);
    const size_t rows = spread_of(&axes[2], band->count[2], axes[2].unfolded);

    for (size_t i = 0; i < (size_t)band->count[0] * slices; i++) {
        const size_t sample = i / slices;
        const ptrdiff_t z = source_of(&axes[1], band->first[1], i % slices);
        const size_t slice = (band->first[0] + sample) * axes[1].source_size + (size_t)MAX_OF(z, 0);

        for (size_t row = 0; row < rows; row++) {
            const ptrdiff_t y = z < 0 ? -1 : source_of(&axes[2], band->first[2], row);

            copy_row(correlation, band,
                     y < 0 ? NULL : source + (slice * axes[2].source_size + (size_t)y) * source_row,
                     copy + sample * steps[0] + i % slices * steps[1] + row * steps[2]);
        }
    }
}

VECTORISED static void fill_places(const struct band *band, ptrdiff_t first,
                                   const ptrdiff_t steps[AXES], ptrdiff_t *places)
{
    const ptrdiff_t step = steps[3];
    const int columns = band->count[3];

    for (int sample = 0; sample < band->count[0]; sample++) {
        for (int slice = 0; slice < band->count[1]; slice++) {
            for (int row = 0; row < band->count[2]; row++, places += columns) {
                const ptrdiff_t start =
                    first + sample * steps[0] + slice * steps[1] + row * steps[2];

#pragma omp simd
                for (ptrdiff_t column = 0; column < columns; column++)
                    places[column] = start + column * step;
            }
        }
    }
}

void band_windows(const struct correlation *correlation, const struct band *band,
                  ptrdiff_t *windows)
{
    ptrdiff_t steps[AXES];

    for (int i = 0; i < AXES; i++) {
        const struct axis *axis = &correlation->axes[i];

        steps[i] =
            (ptrdiff_t)copy_step(correlation, i) * (axis->unfolded ? axis->taps : axis->stride);
    }
    fill_places(band, 0, steps, windows);
}

void band_results(const struct correlation *correlation, const struct band *band,
                  ptrdiff_t *results)
{
    ptrdiff_t steps[AXES];
    ptrdiff_t step = (ptrdiff_t)correlation->result_channels;
    ptrdiff_t first = 0;

    for (int i = AXES - 1; i >= 0; i--) {
        const struct axis *axis = &correlation->axes[i];

        steps[i] = step * axis->result_step;
        first += step * axis->first_result + steps[i] * band->first[i];
        step *= axis->result_size;
    }
    fill_places(band, first, steps, results);
}
