/* What batch norm and its gradient share. Private to src/backend/cpu/.
 *
 * They take a few pixels at a time, which stay in the first cache, and of those a group of
 * channels, whose sums and coefficients stay in registers. */
#ifndef STINT_BACKEND_CPU_NORM_H
#define STINT_BACKEND_CPU_NORM_H

#include "backend/cpu/group.h"

enum {
    NORM_BLOCK = 2048,   /* channels, as CHANNEL_BLOCK; only whole pixels are read in order */
    STRETCH_BYTES = 1024 /* of Y; in a longer one, the processor does not foresee the groups */
};

/* As struct channel_sums, and zero up to the block's width. */
struct norm_sums {
    float run[NORM_BLOCK];
    double total[NORM_BLOCK];
};

INLINE void begin_sums(struct norm_sums *sums, int width)
{
    memset(sums->run, 0, (size_t)ROUND_UP(width, VECTOR_WIDTH) * sizeof *sums->run);
    memset(sums->total, 0, (size_t)width * sizeof *sums->total);
}

/* Neighbouring pixels of Y, in one row if they are pooled, and some channels of a block. */
struct stretch {
    size_t from; /* the first element in X */
    size_t to;   /* and in Y */
    size_t pixels;
    int channel; /* the first, within the block */
};

/* Where a pass over a block of channels has got to. */
struct sweep {
    const struct op *op;
    bool pool;
    size_t first_channel;
    size_t pixel;
    size_t end;
    size_t most;
};

INLINE struct sweep sweep_begin(const struct op *op, bool pool, int first_channel)
{
    const size_t fitting = STRETCH_BYTES / sizeof(float) / (size_t)op->in.channels;

    return (struct sweep){op,
                          pool,
                          (size_t)first_channel,
                          0,
                          extent_pixels(pool ? op->out : op->in),
                          MAX_OF(fitting, 1)};
}

/* False at the end. No stretch crosses a multiple of PIXEL_RUN. */
INLINE bool sweep_next(struct sweep *sweep, struct stretch *stretch)
{
    const struct op *op = sweep->op;
    const size_t pixel = sweep->pixel;
    size_t count = MIN_OF(MIN_OF(sweep->most, sweep->end - pixel), PIXEL_RUN - pixel % PIXEL_RUN);
    size_t source = pixel;

    if (sweep->pool) {
        const size_t rows = pixel / (size_t)op->out.width;
        const size_t column = pixel % (size_t)op->out.width;
        const size_t row = rows / (size_t)op->out.height * (size_t)op->in.height +
                           rows % (size_t)op->out.height * 2;

        count = MIN_OF(count, (size_t)op->out.width - column);
        source = row * (size_t)op->in.width + 2 * column;
    }

    *stretch = (struct stretch){source * (size_t)op->in.channels + sweep->first_channel,
                                pixel * (size_t)op->in.channels + sweep->first_channel, count, 0};
    sweep->pixel += count;
    return count > 0;
}

INLINE bool sweep_ends_run(const struct sweep *sweep)
{
    return sweep->pixel % PIXEL_RUN == 0 || sweep->pixel == sweep->end;
}

INLINE struct stretch group_of(struct stretch stretch, int channel)
{
    return (struct stretch){stretch.from + (size_t)channel, stretch.to + (size_t)channel,
                            stretch.pixels, channel};
}

INLINE void add_sums(float *sums, const vector *group, int width)
{
    EACH_VECTOR (c, width)
        *(vector *)(sums + c) += group[c / VECTOR_WIDTH];
}

/* The backward pass repeats this to the bit, to see what the ReLU let through. */
INLINE vector normalise(vector x, const float *mean, const float *scale, const float *bias)
{
    return (x - vector_at(mean)) * vector_at(scale) + vector_at(bias);
}

#endif
