/* Takes a job through its batches, blocks and products. */
#include "backend/cpu/winograd.h"

#include "backend/cpu/pieces.h"
#include "backend/cpu/winograd/job.h"

struct run {
    struct job job;
    float *patched;
    float *tiled;
    float *weights;     /* or their gradient */
    struct range tiles; /* that this thread does */
    struct range lines; /* likewise, of the tiled tensor's channels */
    struct tile_batch batch;
    struct cell_product product;
};

/* How many products a line of the tiled tensor takes, for one batch. */
static size_t line_products(const struct job *job)
{
    const bool across_tiles = job->op->kind == OP_CONVOLUTION_WEIGHTS;

    return DIVIDE_UP(job->channels, across_tiles ? LINE : job->depth);
}

/* It is to be fetched within the products of this many lines. */
static void foresee(struct run *run, int which, struct prefetch prefetch, size_t lines)
{
    run->product.prefetches[which] = prefetch;
    run->product.pace[which] =
        DIVIDE_UP(prefetch.lines, MAX_OF(lines * line_products(&run->job), 1));
}

/* A batch's share of a tensor, and nearly a row of tiles further on, since a tile spans rows. */
static struct prefetch image_prefetch(const struct job *job, const float *tensor,
                                      struct extent extent, size_t first_tile)
{
    const size_t lines = extent_count(extent) / LINE;
    const size_t tile = first_tile + job->across * 3 / 4;
    const size_t first = MIN_OF(lines, tile * lines / job->tile_count);

    return (struct prefetch){tensor + first * LINE,
                             MIN_OF(lines - first, job->batch * DIVIDE_UP(lines, job->tile_count))};
}

/* The next batch's inputs, and this one's results. */
static void foresee_images(struct run *run)
{
    const struct job *job = &run->job;
    const size_t next = run->batch.range.first + job->batch;
    const size_t tiled = run->product.across_tiles ? next : run->batch.range.first;

    foresee(run, 0, image_prefetch(job, run->patched, job->patched, next), run->lines.count);
    foresee(run, 1, image_prefetch(job, run->tiled, job->tiled, tiled), run->lines.count);
}

/* The next lines of outputs have their weights in one piece. A line of inputs has not. */
static void foresee_weights(struct run *run, struct range block)
{
    const struct job *job = &run->job;
    const size_t lines = row_floats(job);
    const size_t next = block.first + block.count;
    const size_t count = MIN_OF(block.count, run->lines.first + run->lines.count - next);

    if (job->op->kind != OP_CONVOLUTION_DATA && count > 0)
        foresee(run, 0, (struct prefetch){run->weights + next * lines * LINE, count * lines},
                block.count);
}

/* Adds some of the patched tensor's channels to the tiles of one or two lines of Y, or of DX. */
static void convolve(struct run *run, struct range lines, float *tiles, struct range channels)
{
    const struct job *job = &run->job;
    struct cell_product *product = &run->product;

    for (size_t i = 0; i < lines.count; i++) {
        if (!job->keeps || run->batch.range.first == run->tiles.first)
            kernels_transform(job, FROM_KERNEL, run->weights, lines.first + i, channels);
        product->right[i] = job_kernels(job, lines.first + i, channels.first);
        product->result[i] = tiles + i * batch_floats(job);
    }

    product->rights = lines.count;
    product->depth = channels.count;
    product->left = job->patches + channels.first / LINE * batch_floats(job);
    product->left_step = batch_floats(job);
    product->right_step = plane_floats(job->depth);
    product->add = channels.first > 0;
    cell_multiply(product);
}

/* Adds the batch to the gradient of the weights between such lines of outputs and some inputs. */
static void correlate(struct run *run, struct range lines, const float *tiles, struct range inputs)
{
    const struct job *job = &run->job;
    const struct range batch = run->batch.range;
    struct cell_product *product = &run->product;

    product->left_step = product->right_step = plane_floats(job->batch);
    product->add = job->keeps && batch.first > run->tiles.first;
    for (size_t done = 0; done < inputs.count; done += product->rights * LINE) {
        product->rights = MIN_OF((inputs.count - done) / LINE, CELL_PAIR);
        for (size_t i = 0; i < lines.count; i++) {
            for (size_t r = 0, input = done; r < product->rights; r++, input += LINE) {
                product->right[r] =
                    job->patches + (inputs.first + input) / LINE * batch_floats(job);
                product->result[r] = job_kernels(job, lines.first + i, inputs.first) + input * CELL;
            }
            product->left = tiles + i * batch_floats(job);
            cell_multiply(product);
        }
    }

    if (job->keeps && batch.first + batch.count < run->tiles.first + run->tiles.count)
        return;
    for (size_t i = 0; i < lines.count; i++)
        kernels_transform(job,
                          job->keeps || batch.first == run->tiles.first ? TO_KERNEL : ONTO_KERNEL,
                          run->weights, lines.first + i, inputs);
}

static void run_block(struct run *run, struct range lines)
{
    const struct job *job = &run->job;
    const size_t all = job->channels;

    if (run->product.across_tiles)
        image_transform(job, FROM_TILE, run->tiled, &run->batch, lines);
    if (!job->keeps)
        foresee_weights(run, lines);

    for (size_t i = 0; i < lines.count; i += CELL_PAIR) {
        const struct range pair = {lines.first + i, MIN_OF(lines.count - i, CELL_PAIR)};
        float *tiles = job->tiles + i * batch_floats(job);

        for (size_t first = 0; first < all; first += job->depth) {
            const struct range channels = {first, MIN_OF(job->depth, all - first)};

            if (run->product.across_tiles)
                correlate(run, pair, tiles, channels);
            else
                convolve(run, pair, tiles, channels);
        }
    }

    if (!run->product.across_tiles)
        image_transform(job, TO_TILE, run->tiled, &run->batch, lines);
}

struct sharing {
    struct job job;
    struct parts parts;
    struct grid grid; /* of tiles, where there are no parts, by lines */
};

static void run_cell(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct sharing *sharing = context;
    const struct grid grid = sharing->grid;
    const bool back = call->op->kind == OP_CONVOLUTION_DATA;
    const bool for_weights = call->op->kind == OP_CONVOLUTION_WEIGHTS;
    struct run run = {
        .job = sharing->job,
        .patched = call->at[back ? ROLE_DY : ROLE_X],
        .tiled = call->at[back          ? ROLE_DX
                          : for_weights ? ROLE_DY
                                        : ROLE_Y],
        .weights =
            for_weights ? part_at(sharing->parts, piece / grid.across) : call->at[ROLE_WEIGHT],
        .tiles = range_share(sharing->job.tile_count, 1, sharing->job.parts * grid.down,
                             piece / grid.across),
        .lines = range_share(lines_of(sharing->job.tiled), 1, grid.across, piece % grid.across),
        .product.across_tiles = for_weights,
    };
    const struct job *job = &run.job;
    const size_t batch = block_size(run.tiles.count, job->batch, 1);
    const size_t end = run.lines.first + run.lines.count;

    job_place(&run.job, call->work);
    for (size_t done = 0; done < run.tiles.count; done += batch) {
        image_batch(job,
                    (struct range){run.tiles.first + done, MIN_OF(batch, run.tiles.count - done)},
                    &run.batch);
        memcpy(run.product.tiles, run.batch.having, sizeof run.product.tiles);
        if (job->keeps)
            foresee_images(&run);

        image_transform(job, FROM_PATCH, run.patched, &run.batch,
                        (struct range){0, lines_of(job->patched)});
        for (size_t line = run.lines.first; line < end; line += job->block)
            run_block(&run, (struct range){line, MIN_OF(job->block, end - line)});
    }
}

void winograd_run(const struct cpu_call *call)
{
    const struct job job = job_of(call->op);
    const bool for_weights = call->op->kind == OP_CONVOLUTION_WEIGHTS;
    const struct grid most = {for_weights ? 1 : DIVIDE_UP(job.tile_count, LINE),
                              lines_of(job.tiled)};
    const struct sharing sharing = {
        job,
        {job.parts, (size_t)call->op->out.channels * row_floats(&job), call->at[ROLE_DWEIGHT],
         call->shared},
        cpu_grid(call, job.parts, most, job.tile_count / job.parts, (size_t)job.tiled.channels)};

    cpu_each_piece(call, job.parts * sharing.grid.down * sharing.grid.across, run_cell, &sharing);
    cpu_join(call, sharing.parts);
}
