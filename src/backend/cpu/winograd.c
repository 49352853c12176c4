#include "backend/cpu/winograd.h"

#include "backend/cpu/matrix.h"
#include "backend/cpu/winograd_tile.h"

enum {
    MOST_TILES = 128,   /* in a batch */
    MOST_CHANNELS = 64, /* in a block */
    LEAST_CHANNELS = 32,
    LEAST_TILES = 16
};

/* A matrix for each of the 36 points, `size` floats apart. */
struct planes {
    float *values;
    size_t size;
};

/* Each direction cuts one tensor into overlapping patches, with all its channels, and another into
 * tiles. It takes a batch of tiles and a block of that tensor's channels at a time. */
struct job {
    const struct op *op;
    struct extent patched;
    struct extent tiled;
    int padding[2]; /* of the patched tensor */
    int tile_count;
    int batch;
    int block;
    struct planes patches; /* a row for each tile of the batch */
    struct planes tiles;   /* likewise */
    struct planes kernels; /* a row for each of the convolution's outputs */
    void *work;            /* for the products */
};

/* The part of a job in hand. */
struct piece {
    int first_tile;
    int tiles;
    int first_channel;
    int channels;
};

/* An odd number of lines, so that the 36 places of a square fall in different sets of the cache. */
static struct planes planes_for(int rows, int columns)
{
    return (struct planes){NULL, (DIVIDE_UP((size_t)rows * (size_t)columns, CACHE_LINE) | 1) *
                                     CACHE_LINE};
}

/* The data gradient is a convolution from DY to DX, with the kernels turned half around. */
static struct job job_of(const struct op *op)
{
    const bool back = op->kind == OP_CONVOLUTION_DATA;
    struct job job = {
        .op = op, .patched = back ? op->out : op->in, .tiled = back ? op->in : op->out};

    for (int axis = 0; axis < 2; axis++)
        job.padding[axis] =
            back ? KERNEL_SIDE - 1 - op->window.padding[axis] : op->window.padding[axis];
    job.tile_count = job.tiled.samples * DIVIDE_UP(job.tiled.height, TILE_SIDE) *
                     DIVIDE_UP(job.tiled.width, TILE_SIDE);
    job.batch = DIVIDE_UP(job.tile_count, DIVIDE_UP(job.tile_count, MOST_TILES));
    job.block = MIN_OF(job.tiled.channels, MOST_CHANNELS);
    job.patches = planes_for(job.batch, job.patched.channels);
    job.tiles = planes_for(job.batch, job.block);
    job.kernels = planes_for(job.block, job.patched.channels);
    return job;
}

static bool has_plain_window(const struct op *op)
{
    const struct window *window = &op->window;

    for (int axis = 0; axis < 2; axis++) {
        if (window->size[axis] != KERNEL_SIDE || window->stride[axis] != 1 ||
            window->dilation[axis] != 1)
            return false;
    }
    return op->groups == 1;
}

size_t winograd_bytes(const struct op *op)
{
    if (!op_is_convolution(op) || !has_plain_window(op) ||
        MIN_OF(op->in.channels, op->out.channels) < LEAST_CHANNELS)
        return 0;

    /* Tiles that hang far over the edge waste what the method saves. */
    const struct job job = job_of(op);
    const size_t covered = (size_t)job.tile_count * TILE_SIDE * TILE_SIDE;
    if (job.tile_count < LEAST_TILES || covered > 2 * extent_pixels(job.tiled))
        return 0;
    return MATRIX_WORK_BYTES +
           PATCH_POINTS * (job.patches.size + job.tiles.size + job.kernels.size) * sizeof(float);
}

static struct grid points_at(struct planes planes, int row, int columns)
{
    return (struct grid){
        .values = planes.values,
        .origin = (ptrdiff_t)row * columns,
        .down = PATCH_SIDE * (ptrdiff_t)planes.size,
        .across = (ptrdiff_t)planes.size,
        .end = {PATCH_SIDE, PATCH_SIDE},
        .ahead = columns,
    };
}

/* The square of a tensor that begins `padding` before a tile. */
static struct grid square_at(const struct job *job, float *tensor, struct extent extent, int tile,
                             const int padding[2])
{
    const int across = DIVIDE_UP(job->tiled.width, TILE_SIDE);
    const int down = DIVIDE_UP(job->tiled.height, TILE_SIDE);
    const ptrdiff_t sample = tile / across / down;
    const int top = tile / across % down * TILE_SIDE - padding[0];
    const int left = tile % across * TILE_SIDE - padding[1];

    return (struct grid){
        .values = tensor,
        .origin = ((sample * extent.height + top) * extent.width + left) * extent.channels,
        .down = (ptrdiff_t)extent.width * extent.channels,
        .across = extent.channels,
        .first = {-top, -left},
        .end = {extent.height - top, extent.width - left},
        .ahead = (ptrdiff_t)TILE_SIDE * extent.channels,
    };
}

static void transform_patches(const struct job *job, struct piece piece, float *tensor)
{
    for (int i = 0; i < piece.tiles; i++) {
        const struct grid patch =
            square_at(job, tensor, job->patched, piece.first_tile + i, job->padding);
        const struct grid points = points_at(job->patches, i, job->patched.channels);

        winograd_transform(FROM_PATCH, &patch, &points, job->patched.channels);
    }
}

static void transform_tiles(const struct job *job, struct piece piece, float *tensor,
                            enum transform transform)
{
    for (int i = 0; i < piece.tiles; i++) {
        const struct grid points = points_at(job->tiles, i, piece.channels);
        struct grid tile = square_at(job, tensor, job->tiled, piece.first_tile + i, (int[]){0, 0});

        tile.origin += piece.first_channel;
        tile.end[0] = MIN_OF(tile.end[0], TILE_SIDE);
        tile.end[1] = MIN_OF(tile.end[1], TILE_SIDE);
        winograd_transform(transform, transform == TO_TILE ? &points : &tile,
                           transform == TO_TILE ? &tile : &points, piece.channels);
    }
}

/* Anew for each batch, which costs less than fetching them, four times as large, from memory. */
static void transform_kernels(const struct job *job, struct piece piece, float *weights,
                              enum transform transform)
{
    const bool back = job->op->kind == OP_CONVOLUTION_DATA;
    const ptrdiff_t inputs = job->op->in.channels;
    const ptrdiff_t size = inputs * KERNEL_SIDE * KERNEL_SIDE;
    const int rows = back ? job->patched.channels : piece.channels;
    const int columns = back ? piece.channels : job->patched.channels;
    struct grid kernel = {
        .values = weights,
        .origin = back ? size - inputs + piece.first_channel : piece.first_channel * size,
        .down = (back ? -inputs : inputs) * KERNEL_SIDE,
        .across = back ? -inputs : inputs,
        .end = {KERNEL_SIDE, KERNEL_SIDE},
        .ahead = size,
    };

    for (int row = 0; row < rows; row++, kernel.origin += size) {
        const struct grid points = points_at(job->kernels, row, columns);

        winograd_transform(transform, transform == FROM_KERNEL ? &kernel : &points,
                           transform == FROM_KERNEL ? &points : &kernel, columns);
    }
}

static bool multiply(const struct job *job, struct piece piece)
{
    const size_t count = (size_t)piece.tiles;
    const size_t whole = (size_t)job->patched.channels;
    const size_t block = (size_t)piece.channels;
    bool done = true;

    for (size_t point = 0; point < PATCH_POINTS && done; point++) {
        float *patches = job->patches.values + point * job->patches.size;
        float *tiles = job->tiles.values + point * job->tiles.size;
        float *kernels = job->kernels.values + point * job->kernels.size;

        if (job->op->kind == OP_CONVOLUTION)
            done = matrix_multiply_dense("NT", count, block, whole, patches, kernels, tiles, false,
                                         job->work);
        else if (job->op->kind == OP_CONVOLUTION_DATA)
            done = matrix_multiply_dense("NN", count, block, whole, patches, kernels, tiles, false,
                                         job->work);
        else
            done = matrix_multiply_dense("TN", block, whole, count, tiles, patches, kernels, false,
                                         job->work);
    }
    return done;
}

static bool run_piece(const struct cpu_call *call, const struct job *job, struct piece piece)
{
    const enum op_kind kind = job->op->kind;

    if (kind == OP_CONVOLUTION_WEIGHTS)
        transform_tiles(job, piece, call->at[ROLE_DY], FROM_TILE);
    else
        transform_kernels(job, piece, call->at[ROLE_WEIGHT], FROM_KERNEL);

    if (!multiply(job, piece))
        return false;

    if (kind == OP_CONVOLUTION_WEIGHTS)
        transform_kernels(job, piece, call->at[ROLE_DWEIGHT],
                          piece.first_tile == 0 ? TO_KERNEL : ONTO_KERNEL);
    else
        transform_tiles(job, piece, call->at[kind == OP_CONVOLUTION ? ROLE_Y : ROLE_DX], TO_TILE);
    return true;
}

bool winograd_run(const struct cpu_call *call, void *work)
{
    struct job job = job_of(call->op);
    float *patched = call->at[call->op->kind == OP_CONVOLUTION_DATA ? ROLE_DY : ROLE_X];

    job.work = work;
    job.patches.values = (float *)work + MATRIX_WORK_BYTES / sizeof(float);
    job.tiles.values = job.patches.values + PATCH_POINTS * job.patches.size;
    job.kernels.values = job.tiles.values + PATCH_POINTS * job.tiles.size;

    for (int first = 0; first < job.tile_count; first += job.batch) {
        struct piece piece = {.first_tile = first,
                              .tiles = MIN_OF(job.batch, job.tile_count - first)};

        transform_patches(&job, piece, patched);
        for (; piece.first_channel < job.tiled.channels; piece.first_channel += job.block) {
            piece.channels = MIN_OF(job.block, job.tiled.channels - piece.first_channel);
            if (!run_piece(call, &job, piece))
                return false;
        }
    }
    return true;
}
