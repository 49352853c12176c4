/* What the passes of a norm and of its gradient share. Private to src/backend/cpu/isa/.
 *
 * They take a few pixels at a time, which stay in the first cache, and of those a group of
 * channels, whose sums and coefficients stay in registers. */
#ifndef STINT_BACKEND_CPU_ISA_SWEEP_H
#define STINT_BACKEND_CPU_ISA_SWEEP_H

#include "backend/cpu/gates.h"
#include "backend/cpu/isa/group.h"
#include "backend/cpu/norm_passes.h"

enum {
    STRETCH_BYTES = 1024 /* of Y; in a longer one, the processor does not foresee the groups */
};

/* Defines a pass from a body that takes a constant `bf16` too. */
#define NORM_PASS(name, body)                                                                      \
    void ISA_NAMED(name)(const struct cpu_call *call, const struct norm_piece *piece)              \
    {                                                                                              \
        if (call->bf16)                                                                            \
            body(call, *piece, true);                                                              \
        else                                                                                       \
            body(call, *piece, false);                                                             \
    }

/* Neighbouring pixels of Y, in one row if they are pooled, and some of their channels. */
struct stretch {
    size_t from; /* the first element in X */
    size_t to;   /* and in Y */
    size_t pixels;
    int channel; /* the first */
};

/* Where a pass has got to. */
struct sweep {
    const struct op *op;
    bool pool;
    size_t pixel;
    size_t end;
    size_t most;
};

INLINE struct sweep sweep_begin(const struct op *op, bool pool, struct range pixels)
{
    const size_t fitting = STRETCH_BYTES / sizeof(float) / (size_t)op->in.channels;

    return (struct sweep){op, pool, pixels.first, pixels.first + pixels.count, MAX_OF(fitting, 1)};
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

    *stretch = (struct stretch){source * (size_t)op->in.channels, pixel * (size_t)op->in.channels,
                                count, 0};
    sweep->pixel += count;
    return count > 0;
}

/* Call it after adding each stretch to the piece's runs. */
INLINE void close_runs(const struct sweep *sweep, struct norm_piece piece)
{
    if (sweep->pixel % PIXEL_RUN != 0 && sweep->pixel != sweep->end)
        return;
    for (int i = 0; i < 2; i++)
        end_run(piece.runs[i], piece.totals[i], ROUND_UP(sweep->op->in.channels, VECTOR_WIDTH));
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
INLINE vector normalise(vector x, struct coefficients by, int channel)
{
    return (x - vector_at(by.mean + channel)) * vector_at(by.scale + channel) +
           vector_at(by.bias + channel);
}

INLINE vector vector_silu(vector x, bool slope)
{
    float lanes[VECTOR_WIDTH];

    *(vector *)lanes = x;
#pragma omp simd
    for (int i = 0; i < VECTOR_WIDTH; i++)
        lanes[i] = silu_of(lanes[i], slope);
    return vector_at(lanes);
}

#endif
