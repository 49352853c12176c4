/* The operations that move blocks of pixels or channels: copy and position embedding. */
#include "reference/reference.h"

#include <string.h>

/* Where element i of the block lies in the whole. */
static size_t place_in(struct extent whole, struct extent block, size_t first_pixel,
                       size_t first_channel, size_t i)
{
    const size_t pixel = i / (size_t)block.channels % extent_area(block) + first_pixel;
    const size_t sample = i / (size_t)block.channels / extent_area(block);

    return (sample * extent_area(whole) + pixel) * whole.channels + i % block.channels +
           first_channel;
}

void reference_copy(const struct reference_call *call)
{
    const struct op *op = call->op;
    double *const *at = call->at;

    if (op->clear)
        memset(at[ROLE_Y], 0, extent_count(op->out) * sizeof(double));

    if (extent_count(op->in) < extent_count(op->out)) {
        for (size_t i = 0; i < extent_count(op->in); i++)
            at[ROLE_Y][place_in(op->out, op->in, op->first_pixel, op->first_channel, i)] =
                at[ROLE_X][i];
    } else {
        for (size_t i = 0; i < extent_count(op->out); i++)
            at[ROLE_Y][i] =
                at[ROLE_X][place_in(op->in, op->out, op->first_pixel, op->first_channel, i)];
    }
}

void reference_embed(const struct reference_call *call)
{
    const struct op *op = call->op;
    const size_t channels = (size_t)op->in.channels;
    const size_t size = extent_area(op->out) * channels;
    const size_t tokens = extent_area(op->out) - extent_area(op->in);
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(op->out); i++) {
        at[ROLE_Y][i] = at[ROLE_WEIGHT][i % size];
        if (i % size < tokens * channels)
            at[ROLE_Y][i] += at[ROLE_BIAS][i % size];
    }
    for (size_t i = 0; i < extent_count(op->in); i++)
        at[ROLE_Y][place_in(op->out, op->in, tokens, 0, i)] += at[ROLE_X][i];
}

void reference_embed_back(const struct reference_call *call)
{
    const struct op *op = call->op;
    const size_t channels = (size_t)op->in.channels;
    const size_t size = extent_area(op->out) * channels;
    const size_t tokens = extent_area(op->out) - extent_area(op->in);
    double *const *at = call->at;

    for (size_t i = 0; i < extent_count(op->out); i++) {
        reference_sum_into(at[ROLE_DWEIGHT], size, i, at[ROLE_DY][i]);
        if (i % size < channels)
            reference_sum_into(at[ROLE_DBIAS], channels, i, at[ROLE_DY][i]);
    }
    for (size_t i = 0; at[ROLE_DX] && i < extent_count(op->in); i++)
        at[ROLE_DX][i] = at[ROLE_DY][place_in(op->out, op->in, tokens, 0, i)];
}
