#include "backend/cpu/winograd/job.h"

#include "backend/cpu/pieces.h"
#include "backend/cpu/winograd.h"

enum {
    MIN_CHANNELS = 16,
    MIN_TILES = 16,
    MAX_KEPT_CELLS = 1024,
    MAX_DEPTH = 128,
    MAX_LINES = 4, /* in a block */
    FEW_TILES = 16,
    MIN_PART_TILES = 384,
    SUMMED_TILES = 48 /* for the weights' gradient, which a batch is added to */
};

/* Few kernels are transformed once, and meet small batches that stay in the second cache. Many are
 * transformed anew for each large batch, which costs less than fetching them, four times as large,
 * from memory. */
static void choose_sizes(struct job *job)
{
    const size_t channels = job->channels;

    job->keeps = lines_of(job->tiled) * channels <= MAX_KEPT_CELLS;
    job->block = MIN_OF(lines_of(job->tiled), job->keeps ? MAX_LINES : CELL_PAIR);
    job->depth = MIN_OF(channels, MAX_DEPTH);
    job->parts = job->op->kind != OP_CONVOLUTION_WEIGHTS
                     ? 1
                     : parts_of_product((size_t)job->tiled.channels * row_floats(job),
                                        job->tile_count, MIN_PART_TILES);
    if (job->keeps)
        job->batch = job->op->kind == OP_CONVOLUTION_WEIGHTS ? SUMMED_TILES : FEW_TILES;
    else
        job->batch = MIN_OF(job->tile_count, MAX_TILES);
}

/* The data gradient is a convolution from DY to DX, with the kernels turned half around. */
struct job job_of(const struct op *op)
{
    const bool back = op->kind == OP_CONVOLUTION_DATA;
    struct job job = {
        .op = op, .patched = back ? op->out : op->in, .tiled = back ? op->in : op->out};

    job.taps = (size_t)op_depth(op).size;
    job.channels = job.taps * (size_t)job.patched.channels;
    for (int axis = 0; axis < 2; axis++)
        job.padding[axis] =
            back ? KERNEL_SIDE - 1 - op->window.padding[axis] : op->window.padding[axis];
    job.down = (size_t)DIVIDE_UP(job.tiled.height, TILE_SIDE);
    job.across = (size_t)DIVIDE_UP(job.tiled.width, TILE_SIDE);
    job.tile_count = (size_t)job.tiled.samples * job.down * job.across;
    choose_sizes(&job);
    return job;
}

static size_t kernel_floats(const struct job *job)
{
    const size_t chunks = DIVIDE_UP(job->channels, job->depth);

    return (job->keeps ? lines_of(job->tiled) * chunks : CELL_PAIR) * depth_floats(job);
}

static size_t pixel_floats(const struct job *job)
{
    return (size_t)MAX_OF(job->patched.channels, job->tiled.channels);
}

void job_place(struct job *job, float *work)
{
    job->patches = work;
    job->tiles = job->patches + job->channels / LINE * batch_floats(job);
    job->kernels = job->tiles + job->block * batch_floats(job);
    job->zeros = job->kernels + kernel_floats(job);
    job->spare = job->zeros + pixel_floats(job);
    memset(job->zeros, 0, pixel_floats(job) * sizeof(float));
}

bool winograd_suits(const struct op *op)
{
    const struct window *window = &op->window;
    const struct depth depth = op_depth(op);

    for (int axis = 0; axis < 2; axis++) {
        if (window->size[axis] != KERNEL_SIDE || window->stride[axis] != 1 ||
            window->dilation[axis] != 1)
            return false;
    }
    if (op->groups != 1 || depth.stride != 1 || op->in.channels % LINE != 0 ||
        op->out.channels % LINE != 0 || MIN_OF(op->in.channels, op->out.channels) < MIN_CHANNELS)
        return false;

    /* Tiles that hang far over the edge waste what the method saves. */
    const struct job job = job_of(op);
    return job.tile_count >= MIN_TILES &&
           job.tile_count * TILE_SIDE * TILE_SIDE <= 3 * extent_pixels(job.tiled);
}

struct room winograd_room(const struct op *op)
{
    const struct job job = job_of(op);

    return (struct room){sizeof(float) * ((job.channels / LINE + job.block) * batch_floats(&job) +
                                          kernel_floats(&job) + 2 * pixel_floats(&job)),
                         parts_bytes(job.parts, (size_t)op->out.channels * row_floats(&job))};
}
