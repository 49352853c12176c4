/* The gradient of the weights: the sum over the bands of their packed DY times their windows. */
#include "backend/cpu/block.h"
#include "backend/cpu/direct.h"
#include "backend/cpu/direct/band.h"
#include "backend/cpu/pieces.h"

enum {
    MAX_OUTPUTS = 256, /* that are packed at a time */
    MIN_PART_PIXELS = 256,
    MAX_SWAPPED_CHANNELS = 15
};

/* Vectors run along the windows' rows. If those would leave more lanes idle than the outputs do,
 * the two are `swapped`: the sums are kept by term and then by output, and transposed at the end.
 * Then the shared work space has the first part too. */
struct job {
    struct correlation correlation;
    size_t row; /* floats of one output's weights */
    size_t run; /* of those that lie side by side in a band's copy */
    bool swapped;
    struct parts parts;
    struct grid grid;
};

/* The packed DY, the copy and the places of a window's terms follow. */
struct work {
    ptrdiff_t windows[MAX_BAND_PIXELS];
    ptrdiff_t results[MAX_BAND_PIXELS];
    float floats[];
};

static struct job job_of(const struct op *op)
{
    const size_t width = block_kernels()->width;
    const size_t outputs = (size_t)op->out.channels;
    const size_t pixels = extent_pixels(op->out);
    struct job job = {.row = op_window_places(op) * (size_t)op->in.channels};

    job.parts.floats = outputs * job.row;
    job.parts.count = parts_of_product(job.parts.floats, pixels, MIN_PART_PIXELS);
    job.correlation = correlation_of(op, 0, DIVIDE_UP(pixels, job.parts.count));
    job.parts.count = MIN_OF(job.parts.count, band_count(&job.correlation));
    job.run = tap_run(&job.correlation) * (size_t)op->in.channels;
    job.swapped = op->in.channels <= MAX_SWAPPED_CHANNELS &&
                  outputs * ROUND_UP(job.run, width) > job.run * ROUND_UP(outputs, width);
    return job;
}

static size_t packed_floats(const struct op *op)
{
    return panels_floats(MIN_OF(ROUND_UP((size_t)op->out.channels, LINE), MAX_OUTPUTS),
                         BLOCK_DEPTH);
}

struct room direct_weights_room(const struct op *op)
{
    const struct job job = job_of(op);

    return (struct room){sizeof(struct work) + job.row * sizeof(ptrdiff_t) +
                             (packed_floats(op) + band_floats(&job.correlation)) * sizeof(float),
                         parts_bytes(job.parts.count + job.swapped, job.parts.floats)};
}

/* `product` has the packed DY, the copy, and the pixels' windows; `terms` the places in a window.
 */
static void add_pixels(const struct job *job, struct block_product product, const ptrdiff_t *terms,
                       struct range outputs, struct range runs)
{
    const size_t width = block_kernels()->width;
    const size_t first = runs.first * job->run;

    if (job->swapped) {
        product.rows = runs.count * job->run;
        product.columns = outputs.count;
        product.other_rows.places = terms + first;
        product.result_rows.stride = job->correlation.result_channels;
        product.result += first * product.result_rows.stride + outputs.first;
        block_kernels()->multiply(&product);
        return;
    }

    const float *copy = product.other;
    const size_t columns = block_size(job->run, BLOCK_COLUMNS, 3 * width);
    float *sums = product.result + outputs.first * job->row;

    product.turned = true;
    product.rows = outputs.count;
    product.other_rows.stride = width;
    product.result_rows.stride = job->row;
    for (size_t start = first; start < first + runs.count * job->run; start += job->run) {
        for (size_t column = 0; column < job->run; column += columns) {
            product.columns = MIN_OF(columns, job->run - column);
            product.other = copy + terms[start] + column;
            product.result = sums + start + column;
            block_kernels()->multiply(&product);
        }
    }
}

static void add_bands(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct job *job = context;
    const struct correlation *correlation = &job->correlation;
    const size_t channels = correlation->source_channels;
    const size_t all = correlation->result_channels;
    const size_t part = piece / (job->grid.down * job->grid.across);
    const struct range bands = range_share(band_count(correlation), 1, job->parts.count, part);
    const struct range own =
        range_share(all, LINE, job->grid.down, piece / job->grid.across % job->grid.down);
    const struct range runs =
        range_share(job->row / job->run, 1, job->grid.across, piece % job->grid.across);
    struct work *work = call->work;
    float *copy = work->floats + packed_floats(call->op);
    ptrdiff_t *terms = (ptrdiff_t *)(copy + band_floats(correlation));

    for (size_t k = 0; k < job->row; k += channels) {
        terms[k] = tap_offset(correlation, k / channels);
        for (size_t c = 1; job->swapped && c < channels; c++)
            terms[k + c] = terms[k] + (ptrdiff_t)c;
    }

    for (size_t index = bands.first; index < bands.first + bands.count; index++) {
        const struct band band = band_at(correlation, index);
        const size_t depth = block_size(band.pixels, BLOCK_DEPTH, 1);

        band_windows(correlation, &band, work->windows);
        band_results(correlation, &band, work->results);
        band_copy(correlation, &band, call->at[ROLE_X], copy);
        for (size_t k = 0; k < band.pixels; k += depth) {
            const struct block_product product = {.depth = MIN_OF(depth, band.pixels - k),
                                                  .add = index > bands.first || k > 0,
                                                  .panels = work->floats,
                                                  .panel_step = panel_floats(depth),
                                                  .other = copy,
                                                  .terms = work->windows + k,
                                                  .result = part_at(job->parts, part)};
            const float *dy = (const float *)call->at[ROLE_DY] + work->results[k];

            for (size_t done = 0; done < own.count; done += MAX_OUTPUTS) {
                const struct range outputs = {own.first + done,
                                              MIN_OF(MAX_OUTPUTS, own.count - done)};

                block_kernels()->pack(&(struct packing){dy + outputs.first, all, outputs.count,
                                                        product.depth, work->floats,
                                                        product.panel_step});
                add_pixels(job, product, terms, outputs, runs);
            }
        }
    }
}

void direct_weights_run(const struct cpu_call *call)
{
    const size_t outputs = (size_t)call->op->out.channels;
    float *gradient = call->at[ROLE_DWEIGHT];
    float *shared = call->shared;
    struct job job = job_of(call->op);

    job.parts.result = job.swapped ? shared : gradient;
    job.parts.others = shared + parts_bytes(1 + job.swapped, job.parts.floats) / sizeof *shared;
    job.grid =
        cpu_grid(call, job.parts.count, (struct grid){DIVIDE_UP(outputs, LINE), job.row / job.run},
                 outputs, job.row);
    cpu_each_piece(call, job.parts.count * job.grid.down * job.grid.across, add_bands, &job);
    cpu_join(call, job.parts);

    for (size_t output = 0; job.swapped && output < outputs; output++) {
        for (size_t k = 0; k < job.row; k++)
            *gradient++ = shared[k * outputs + output];
    }
}
