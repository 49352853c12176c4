/* How one operation is cut up for Winograd's method, and the parts that carry that out. */
#ifndef STINT_BACKEND_CPU_WINOGRAD_JOB_H
#define STINT_BACKEND_CPU_WINOGRAD_JOB_H

#include "backend/cpu/kernel.h"
#include "backend/cpu/winograd/transform.h"

enum {
    MAX_TILES = 128 /* in a batch */
};

/* Each direction cuts one tensor into overlapping patches, and another into tiles. It takes a batch
 * of those at a time, of the tiled tensor's channels a block of lines, and of the patched one's as
 * many as `depth`. In a volume, a patch has the channels of each slice that the window reaches. */
struct job {
    const struct op *op;
    struct extent patched;
    struct extent tiled;
    size_t taps;     /* along the slices */
    size_t channels; /* of a patch */
    int padding[2];  /* of the patched tensor */
    size_t down;     /* the tiles of a sample */
    size_t across;
    size_t tile_count;
    size_t batch;
    size_t block;
    size_t depth;
    bool keeps; /* all the transformed kernels, or their gradients, from batch to batch */

    size_t parts; /* of the weights' gradient, each with some of the tiles */

    /* The work space. The gradient of the weights has a batch in planes, and the rest in cells. */
    float *patches; /* a batch for each line of channels */
    float *tiles;   /* likewise, for the lines of a block */
    float *kernels; /* as job_kernels() has them */
    float *zeros;   /* a pixel that stands for the padding */
    float *spare;   /* and one for what hangs over the edge */
};

/* Tiles that follow each other in the tensor, in the order in which a product wants them. */
struct tile_batch {
    struct range range;
    struct tile {
        int sample;
        int corner[2];
        bool is_short[2];
    } tiles[MAX_TILES];
    struct range having[2][2]; /* as a product's `tiles` */
};

/* Without its work space. */
struct job job_of(const struct op *op);
void job_place(struct job *job, float *work);

void image_batch(const struct job *job, struct range range, struct tile_batch *batch);

/* Between some lines of a tensor's channels and the work space; for patches, all of them. */
void image_transform(const struct job *job, enum transform transform, float *tensor,
                     const struct tile_batch *batch, struct range lines);

/* For one line of the tiled tensor's channels and some of the patched one's: from the weights to
 * their planes, or with TO_KERNEL or ONTO_KERNEL from cells to the gradient. The cells are by line
 * of inputs, and then by output. */
void kernels_transform(const struct job *job, enum transform transform, float *weights, size_t line,
                       struct range channels);

static inline size_t lines_of(struct extent extent)
{
    return (size_t)extent.channels / LINE;
}

/* Planes take no more than the cells of one line more. */
static inline size_t batch_floats(const struct job *job)
{
    return (job->batch + 1) * CELL;
}

static inline size_t depth_floats(const struct job *job)
{
    return (job->depth + 1) * CELL;
}

static inline float *job_kernels(const struct job *job, size_t line, size_t first_channel)
{
    const size_t chunks = DIVIDE_UP(job->channels, job->depth);

    return job->kernels +
           (job->keeps ? line * chunks + first_channel / job->depth : line % CELL_PAIR) *
               depth_floats(job);
}

/* Of one output's weights. */
static inline size_t row_floats(const struct job *job)
{
    return job->taps * KERNEL_PLACES * (size_t)job->op->in.channels;
}

#endif
