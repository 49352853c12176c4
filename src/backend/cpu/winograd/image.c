/* Finds a batch's patches and tiles in their tensors. */
#include "backend/cpu/winograd/job.h"

enum {
    SHAPES = 4
};

/* In the order of these, the tiles that have any one point are neighbours. */
static size_t shape_of(const struct tile *tile)
{
    return tile->is_short[0] ? 2 + tile->is_short[1] : !tile->is_short[1];
}

static void step_on(const struct job *job, struct tile *tile, int tiles)
{
    tile->corner[1] += tiles * TILE_SIDE;
    if (tile->corner[1] >= job->tiled.width)
        *tile = (struct tile){tile->sample, .corner = {tile->corner[0] + TILE_SIDE, 0}};
    if (tile->corner[0] >= job->tiled.height)
        *tile = (struct tile){.sample = tile->sample + 1};

    tile->is_short[0] = job->tiled.height - tile->corner[0] <= SHORT_SIDE;
    tile->is_short[1] = job->tiled.width - tile->corner[1] <= SHORT_SIDE;
}

void image_batch(const struct job *job, struct range range, struct tile_batch *batch)
{
    const size_t first_tile = range.first;
    const size_t count = range.count;
    const size_t rows = first_tile / job->across;
    struct tile tile = {(int)(rows / job->down),
                        .corner = {(int)(rows % job->down) * TILE_SIDE,
                                   (int)(first_tile % job->across) * TILE_SIDE}};
    struct tile tiles[MAX_TILES];
    size_t ends[SHAPES] = {0};

    for (size_t i = 0; i < count; i++) {
        step_on(job, &tile, i > 0);
        tiles[i] = tile;
        for (size_t later = shape_of(&tile) + 1; later < SHAPES; later++)
            ends[later]++;
    }
    for (size_t i = 0; i < count; i++)
        batch->tiles[ends[shape_of(&tiles[i])]++] = tiles[i];

    batch->range = range;
    batch->having[0][0] = (struct range){0, count};
    batch->having[1][0] = (struct range){0, ends[1]};
    batch->having[0][1] = (struct range){ends[0], ends[2] - ends[0]};
    batch->having[1][1] = (struct range){ends[0], ends[1] - ends[0]};
}

/* The sample of the patched tensor that one of the tiled tensor's meets at a tap; -1 in the
 * padding.
 */
static ptrdiff_t slice_at(const struct job *job, int sample, size_t tap)
{
    const struct depth depth = op_depth(job->op);
    const bool back = job->op->kind == OP_CONVOLUTION_DATA;
    const int tiled = back ? depth.in_slices : depth.out_slices;
    const int patched = back ? depth.out_slices : depth.in_slices;
    const int reach = (int)tap * depth.dilation - depth.padding;
    const int slice = sample % tiled + (back ? -reach : reach);

    return slice >= 0 && slice < patched ? (ptrdiff_t)(sample / tiled) * patched + slice : -1;
}

/* `lines` points into the tensor's first pixel. */
INLINE void find_places(const struct job *job, enum transform transform, float *lines,
                        const struct tile *tile, ptrdiff_t sample, float **places)
{
    const bool patched = transform == FROM_PATCH;
    const struct extent extent = patched ? job->patched : job->tiled;
    const int side = patched ? PATCH_SIDE : TILE_SIDE;
    const int top = tile->corner[0] - (patched ? job->padding[0] : 0);
    const int left = tile->corner[1] - (patched ? job->padding[1] : 0);
    float *outside = transform == TO_TILE ? job->spare : job->zeros;

    for (int row = top; row < top + side; row++) {
        const unsigned width =
            sample >= 0 && (unsigned)row < (unsigned)extent.height ? extent.width : 0;
        const ptrdiff_t start = (sample * extent.height + row) * extent.width;

        UNROLLED
        for (int j = 0; j < side; j++)
            *places++ = (unsigned)(left + j) < width ? lines + (start + left + j) * extent.channels
                                                     : outside;
    }
}

void image_transform(const struct job *job, enum transform transform, float *tensor,
                     const struct tile_batch *batch, struct range lines)
{
    const bool planar = job->op->kind == OP_CONVOLUTION_WEIGHTS;
    float *points = transform == FROM_PATCH ? job->patches : job->tiles;
    struct squares squares = {.step = LINE,
                              .point_step = planar ? plane_floats(job->batch) : LINE,
                              .line_step = batch_floats(job),
                              .count = lines.count};

    /* Where the tensors are not prefetched, the next line of channels is. */
    squares.ahead = job->keeps ? 0 : LINE;
    tensor += lines.first * LINE;
    for (const struct tile *tile = batch->tiles; tile < batch->tiles + batch->range.count; tile++) {
        memcpy(squares.is_short, tile->is_short, sizeof squares.is_short);
        for (size_t tap = 0; tap < (transform == FROM_PATCH ? job->taps : 1); tap++) {
            if (transform == FROM_PATCH)
                find_places(job, FROM_PATCH, tensor, tile,
                            job->op->depth.size > 0 ? slice_at(job, tile->sample, tap)
                                                    : tile->sample,
                            squares.places);
            else
                find_places(job, transform == TO_TILE ? TO_TILE : FROM_TILE, tensor, tile,
                            tile->sample, squares.places);
            squares.points = points + tap * lines.count * squares.line_step;
            winograd_transform(transform, &squares);
        }
        points += planar ? LINE : CELL;
    }
}
