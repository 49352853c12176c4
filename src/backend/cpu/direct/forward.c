/* The forward pass and the data gradient: each band's windows times the packed weights. */
#include "backend/cpu/block.h"
#include "backend/cpu/direct.h"
#include "backend/cpu/direct/band.h"
#include "backend/cpu/pieces.h"

enum {
    MIN_SHARED_PIXELS = 32, /* in a band that is cut smaller for the sake of more threads */
    MAX_DEPTH = 432         /* a volume's window of 16 channels */
};

/* The shared work space has the panels, and then the terms. */
struct phase {
    struct correlation correlation;
    size_t depth;
    bool paired;
    float *panels;
    ptrdiff_t *terms;
    size_t packers;
    size_t sides; /* among which each band's columns are dealt out */
};

struct work {
    ptrdiff_t windows[MAX_BAND_PIXELS];
    ptrdiff_t results[MAX_BAND_PIXELS];
    float copy[];
};

static size_t depth_of(const struct correlation *correlation)
{
    return correlation_taps(correlation) * correlation->source_channels;
}

struct room direct_room(const struct op *op)
{
    struct room room = {0};

    for (size_t i = 0; i < correlation_phases(op); i++) {
        const struct correlation correlation = correlation_of(op, i, MAX_BAND_PIXELS);
        const size_t depth = depth_of(&correlation);

        room.own =
            MAX_OF(room.own, sizeof(struct work) + band_floats(&correlation) * sizeof(float));
        room.shared =
            MAX_OF(room.shared, panels_floats(correlation.result_channels, depth) * sizeof(float) +
                                    depth * sizeof(ptrdiff_t));
    }
    return room;
}

static void pack_weights(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct phase *phase = context;
    const struct correlation *correlation = &phase->correlation;
    const struct block_kernels *kernels = block_kernels();
    const size_t inputs = (size_t)call->op->in.channels;
    const size_t row = op_window_places(call->op) * inputs;
    const struct range lanes =
        range_share(correlation->result_channels, LINE, phase->packers, piece);
    const float *weights = call->at[ROLE_WEIGHT];
    struct packing packing = {
        .stride = row,
        .lanes = lanes.count,
        .panels = phase->panels + panels_floats(lanes.first, phase->depth),
        .panel_step = panel_floats(phase->depth),
    };

    if (call->op->kind == OP_CONVOLUTION) {
        packing.from = weights + lanes.first * row;
        packing.depth = phase->depth;
        kernels->pack_transposed(&packing);
        return;
    }

    packing.depth = correlation->source_channels;
    for (size_t tap = 0; tap < correlation_taps(correlation); tap++) {
        packing.from = weights + tap_place(correlation, tap) * inputs + lanes.first;
        kernels->pack(&packing);
        packing.panels += packing.depth * kernels->width;
    }
}

static void convolve_band(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct phase *phase = context;
    const struct correlation *correlation = &phase->correlation;
    const struct band band = band_at(correlation, piece / phase->sides);
    const struct range side =
        range_share(correlation->result_channels, LINE, phase->sides, piece % phase->sides);
    const bool back = call->op->kind == OP_CONVOLUTION_DATA;
    const size_t width = block_kernels()->width;
    float *result = (float *)call->at[back ? ROLE_DX : ROLE_Y] + side.first;
    struct work *work = call->work;

    band_results(correlation, &band, work->results);
    if (phase->depth == 0) {
        for (size_t pixel = 0; pixel < band.pixels; pixel++)
            memset(result + work->results[pixel], 0, side.count * sizeof *result);
        return;
    }

    const size_t depth = block_size(phase->depth, MAX_DEPTH, 2);
    const size_t columns = block_size(side.count, BLOCK_COLUMNS * 2 / 3, 3 * width);
    band_windows(correlation, &band, work->windows);
    band_copy(correlation, &band, call->at[back ? ROLE_DY : ROLE_X], work->copy);
    for (size_t column = 0; column < side.count; column += columns) {
        const float *panels = phase->panels + panels_floats(side.first + column, phase->depth);

        for (size_t k = 0; k < phase->depth; k += depth)
            block_kernels()->multiply(&(struct block_product){
                .rows = band.pixels,
                .columns = MIN_OF(columns, side.count - column),
                .depth = MIN_OF(depth, phase->depth - k),
                .paired = phase->paired,
                .add = k > 0,
                .panels = panels + k * width,
                .panel_step = panel_floats(phase->depth),
                .other = work->copy,
                .terms = phase->terms + k,
                .other_rows.places = work->windows,
                .result = result + column,
                .result_rows.places = work->results,
            });
    }
}

/* No sum is cut, so the bands may be as small as the team needs them. */
static struct correlation cut_for_team(const struct cpu_call *call, size_t index, size_t *sides)
{
    const struct correlation whole = correlation_of(call->op, index, MAX_BAND_PIXELS);
    const size_t pixels = correlation_pixels(&whole);
    const size_t threads = (size_t)call->team.size;

    *sides = 1;
    if (threads == 1 || band_count(&whole) >= 8 * threads)
        return whole;

    const struct grid most = {DIVIDE_UP(pixels, MIN_SHARED_PIXELS),
                              DIVIDE_UP(whole.result_channels, 3 * LINE)};
    const struct grid grid = cpu_grid(call, 1, most, pixels, whole.result_channels);
    *sides = grid.across;
    return correlation_of(call->op, index,
                          DIVIDE_UP(pixels, ROUND_UP(band_count(&whole), grid.down)));
}

static void run_phase(const struct cpu_call *call, size_t index)
{
    const struct block_kernels *kernels = block_kernels();
    struct phase phase = {.panels = call->shared};

    phase.correlation = cut_for_team(call, index, &phase.sides);
    const size_t channels = phase.correlation.source_channels;
    const size_t columns = phase.correlation.result_channels;

    phase.depth = depth_of(&phase.correlation);
    phase.paired = kernels->pair && 2 * columns <= kernels->width && channels % 2 == 0;
    phase.terms = (ptrdiff_t *)(phase.panels + panels_floats(columns, phase.depth));
    for (size_t tap = 0, taps = correlation_taps(&phase.correlation); tap < taps; tap++) {
        const ptrdiff_t offset = tap_offset(&phase.correlation, tap);

        for (size_t c = 0; c < channels; c++)
            phase.terms[tap * channels + c] = offset + (ptrdiff_t)c;
    }

    phase.packers =
        cpu_piece_count(call, (struct cut){DIVIDE_UP(columns, LINE), LINE * phase.depth});
    cpu_each_piece(call, phase.packers, pack_weights, &phase);
    if (phase.paired)
        kernels->pair(phase.panels, phase.depth);
    cpu_each_piece(call, band_count(&phase.correlation) * phase.sides, convolve_band, &phase);
}

void direct_run(const struct cpu_call *call)
{
    for (size_t i = 0, phases = correlation_phases(call->op); i < phases; i++)
        run_phase(call, i);
}
