/* The gradient of a fused norm: one pass for its two sums, and one for the input's. */
#include "backend/cpu/isa/sweep.h"

/* What tells where the ReLU let a value through. The fewer tensors a pass reads, the sooner it
 * ends. */
enum mask {
    MASK_NONE,
    MASK_BY_X,
    MASK_BY_Y,
    MASK_BY_SILU,   /* its slope, from X */
    MASK_INTO_DSKIP /* by Y, and what passes is kept for the second pass */
};

/* The operands as values, which stores cannot be taken to change. */
struct tensors {
    const void *x;
    const void *y;
    const void *dy;
    const uint8_t *choice;
    void *dx;
    void *dskip;
    size_t right; /* from a pixel of X to its neighbours */
    size_t down;
    bool bf16;
};

/* A vector of channels: where they are in their tensors and in a pixel, and how many. */
struct spot {
    size_t from;
    size_t to;
    int channel;
    int count;
};

INLINE struct spot spot_in(struct tensors tensors, struct stretch stretch, size_t pixel, int c,
                           int width, bool pool)
{
    const size_t to = stretch.to + pixel * tensors.right + (size_t)c;

    return (struct spot){pool ? stretch.from + 2 * pixel * tensors.right + (size_t)c : to, to,
                         stretch.channel + c, width - c};
}

/* At one of the four places of a window. */
INLINE size_t corner_of(struct tensors tensors, struct spot spot, int place)
{
    return spot.from + (place & 1 ? tensors.right : 0) + (place & 2 ? tensors.down : 0);
}

INLINE vector x_at(struct tensors tensors, struct spot spot, int place)
{
    return load_vector(tensors.x, corner_of(tensors, spot, place), spot.count, tensors.bf16);
}

INLINE vector gradient_at(struct tensors tensors, struct coefficients by, struct spot spot,
                          enum mask mask)
{
    const vector arriving = load_vector(tensors.dy, spot.to, spot.count, tensors.bf16);

    if (mask == MASK_NONE)
        return arriving;
    if (mask == MASK_BY_X)
        return only_where(normalise(x_at(tensors, spot, 0), by, spot.channel) > 0, arriving);
    if (mask == MASK_BY_SILU)
        return arriving * vector_silu(normalise(x_at(tensors, spot, 0), by, spot.channel), true);
    return only_where(load_vector(tensors.y, spot.to, spot.count, tensors.bf16) > 0, arriving);
}

INLINE void store_dx(struct tensors tensors, struct coefficients by, struct spot spot, int place,
                     vector scaled_gradient)
{
    const vector centred = x_at(tensors, spot, place) - vector_at(by.mean + spot.channel);

    store_vector(tensors.dx, corner_of(tensors, spot, place), spot.count,
                 scaled_gradient - centred * vector_at(by.slope + spot.channel) -
                     vector_at(by.offset + spot.channel),
                 tensors.bf16);
}

INLINE vector chosen_x(struct tensors tensors, struct spot spot)
{
    const integers places = load_choices(tensors.choice + spot.to, spot.count);
    const integers left = (places & 1) == 0;

    return pick_vector(places < 2,
                       pick_vector(left, x_at(tensors, spot, 0), x_at(tensors, spot, 1)),
                       pick_vector(left, x_at(tensors, spot, 2), x_at(tensors, spot, 3)));
}

INLINE void sum_group(struct tensors tensors, struct norm_piece piece, struct stretch stretch,
                      int width, enum mask mask, bool pool)
{
    vector gradients[GROUP_VECTORS];
    vector products[GROUP_VECTORS];

    clear_sums(gradients);
    clear_sums(products);
    for (size_t pixel = 0; pixel < stretch.pixels; pixel++) {
        EACH_VECTOR (c, width) {
            const struct spot spot = spot_in(tensors, stretch, pixel, c, width, pool);
            const vector gradient = gradient_at(tensors, piece.by, spot, mask);
            const vector x = pool ? chosen_x(tensors, spot) : x_at(tensors, spot, 0);

            if (mask == MASK_INTO_DSKIP)
                store_vector(tensors.dskip, spot.to, spot.count, gradient, tensors.bf16);
            gradients[c / VECTOR_WIDTH] += gradient;
            products[c / VECTOR_WIDTH] += gradient * (x - vector_at(piece.by.mean + spot.channel));
        }
    }
    add_sums(piece.runs[0] + stretch.channel, gradients, width);
    add_sums(piece.runs[1] + stretch.channel, products, width);
}

INLINE void spread_group(struct tensors tensors, struct coefficients by, struct stretch stretch,
                         int width, enum mask mask, bool pool)
{
    for (size_t pixel = 0; pixel < stretch.pixels; pixel++) {
        EACH_VECTOR (c, width) {
            const struct spot spot = spot_in(tensors, stretch, pixel, c, width, pool);
            const vector scaled =
                gradient_at(tensors, by, spot, mask) * vector_at(by.scale + spot.channel);

            if (!pool) {
                store_dx(tensors, by, spot, 0, scaled);
                continue;
            }

            const integers places = load_choices(tensors.choice + spot.to, spot.count);
            UNROLLED
            for (int place = 0; place < 4; place++)
                store_dx(tensors, by, spot, place, only_where(places == place, scaled));
        }
    }
}

INLINE void pass_over(const struct op *op, struct tensors tensors, struct norm_piece piece,
                      bool summing, enum mask mask, bool pool)
{
    struct sweep sweep = sweep_begin(op, pool, piece.pixels);

    if (!summing && mask == MASK_INTO_DSKIP) {
        tensors.dy = tensors.dskip;
        mask = MASK_NONE;
    }
    for (struct stretch stretch; sweep_next(&sweep, &stretch);) {
        if (summing) {
            EACH_GROUP(first, width, op->in.channels,
                       sum_group(tensors, piece, group_of(stretch, first), width, mask, pool));
            close_runs(&sweep, piece);
        } else {
            EACH_GROUP(
                first, width, op->in.channels,
                spread_group(tensors, piece.by, group_of(stretch, first), width, mask, pool));
        }
    }
}

INLINE struct tensors tensors_of(const struct cpu_call *call, bool bf16)
{
    return (struct tensors){
        .x = call->at[ROLE_X],
        .y = call->at[ROLE_Y],
        .dy = call->at[ROLE_DY],
        .choice = call->at[ROLE_CHOICE],
        .dx = call->at[ROLE_DX],
        .dskip = call->at[ROLE_DSKIP],
        .right = (size_t)call->op->in.channels,
        .down = (size_t)call->op->in.channels * (size_t)call->op->in.width,
        .bf16 = bf16,
    };
}

INLINE void pass(const struct cpu_call *call, struct norm_piece piece, bool summing, bool bf16)
{
    const struct op *op = call->op;
    const struct tensors tensors = tensors_of(call, bf16);

    if (op->pool && op->relu)
        pass_over(op, tensors, piece, summing, MASK_BY_Y, true);
    else if (op->pool)
        pass_over(op, tensors, piece, summing, MASK_NONE, true);
    else if (op->silu)
        pass_over(op, tensors, piece, summing, MASK_BY_SILU, false);
    else if (!op->relu)
        pass_over(op, tensors, piece, summing, MASK_NONE, false);
    else if (tensors.dskip)
        pass_over(op, tensors, piece, summing, MASK_INTO_DSKIP, false);
    else if (call->at[ROLE_BIAS])
        pass_over(op, tensors, piece, summing, MASK_BY_X, false);
    else
        pass_over(op, tensors, piece, summing, MASK_BY_Y, false);
}

INLINE void sum_back(const struct cpu_call *call, struct norm_piece piece, bool bf16)
{
    pass(call, piece, true, bf16);
}

NORM_PASS(norm_sum_back, sum_back)

INLINE void spread(const struct cpu_call *call, struct norm_piece piece, bool bf16)
{
    pass(call, piece, false, bf16);
}

NORM_PASS(norm_spread, spread)

/* An odd last row or column reaches the loss only through the statistics. */
INLINE void spread_outside(const struct cpu_call *call, struct norm_piece piece, bool bf16)
{
    const struct op *op = call->op;
    const struct tensors tensors = tensors_of(call, bf16);
    const size_t end = (piece.pixels.first + piece.pixels.count) / (size_t)op->in.width;

    for (size_t row = piece.pixels.first / (size_t)op->in.width; row < end; row++) {
        const bool pooled = row % (size_t)op->in.height < 2 * (size_t)op->out.height;

        for (int column = pooled ? 2 * op->out.width : 0; column < op->in.width; column++) {
            const size_t start = row * tensors.down + column * tensors.right;

            for (int c = 0; c < op->in.channels; c += VECTOR_WIDTH)
                store_dx(tensors, piece.by, (struct spot){start + c, 0, c, op->in.channels - c}, 0,
                         (vector){0});
        }
    }
}

NORM_PASS(norm_spread_outside, spread_outside)
