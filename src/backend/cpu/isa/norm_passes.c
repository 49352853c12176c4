/* A norm's two passes. The second is fused with a residual add, an activation and a 2x2 max pool.
 */
#include "backend/cpu/isa/sweep.h"

INLINE void sum_group(const struct cpu_call *call, struct stretch stretch, int width,
                      const float *mean, float *all_sums, float *all_squares, bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const void *x = call->at[ROLE_X];
    vector sums[GROUP_VECTORS];
    vector squares[GROUP_VECTORS];

    clear_sums(sums);
    clear_sums(squares);
    for (size_t pixel = 0, at = stretch.from; pixel < stretch.pixels; pixel++, at += channels) {
        EACH_VECTOR (c, width) {
            const vector offset = load_vector(x, at + c, width - c, bf16) - vector_at(mean + c);

            sums[c / VECTOR_WIDTH] += offset;
            squares[c / VECTOR_WIDTH] += offset * offset;
        }
    }
    add_sums(all_sums, sums, width);
    add_sums(all_squares, squares, width);
}

INLINE void measure(const struct cpu_call *call, struct norm_piece piece, bool bf16)
{
    struct sweep sweep = sweep_begin(call->op, false, piece.pixels);

    for (struct stretch stretch; sweep_next(&sweep, &stretch); close_runs(&sweep, piece))
        EACH_GROUP(first, width, call->op->in.channels,
                   sum_group(call, group_of(stretch, first), width, piece.by.mean + first,
                             piece.runs[0] + first, piece.runs[1] + first, bf16));
}

NORM_PASS(norm_measure, measure)

enum ending {
    ENDING_PLAIN, /* each but the next has a ReLU if the operation says so */
    ENDING_SILU,
    ENDING_SKIP
};

INLINE void apply_group(const struct cpu_call *call, struct coefficients by, struct stretch stretch,
                        int width, enum ending ending, bool bf16)
{
    const size_t channels = (size_t)call->op->in.channels;
    const vector floor = vector_full_of(call->op->relu ? 0 : -INFINITY);
    const void *x = call->at[ROLE_X];
    const void *skip = call->at[ROLE_SKIP];
    void *y = call->at[ROLE_Y];

    for (size_t pixel = 0, at = stretch.to; pixel < stretch.pixels; pixel++, at += channels) {
        EACH_VECTOR (c, width) {
            vector value =
                normalise(load_vector(x, at + c, width - c, bf16), by, stretch.channel + c);

            if (ending == ENDING_SKIP)
                value += load_vector(skip, at + c, width - c, bf16);
            store_vector(y, at + c, width - c,
                         ending == ENDING_SILU ? vector_silu(value, false)
                                               : vector_at_least(value, floor),
                         bf16);
        }
    }
}

INLINE void pool_group(const struct cpu_call *call, struct coefficients by, struct stretch stretch,
                       int width, bool bf16)
{
    const size_t right = (size_t)call->op->in.channels;
    const size_t down = right * (size_t)call->op->in.width;
    const size_t corners[] = {0, right, down, down + right};
    const vector floor = vector_full_of(call->op->relu ? 0 : -INFINITY);
    const void *x = call->at[ROLE_X];
    void *y = call->at[ROLE_Y];
    uint8_t *choice = call->at[ROLE_CHOICE];

    for (size_t pixel = 0; pixel < stretch.pixels; pixel++) {
        const size_t from = stretch.from + 2 * pixel * right;
        const size_t to = stretch.to + pixel * right;

        EACH_VECTOR (c, width) {
            vector window[COUNT_OF(corners)];

            UNROLLED
            for (size_t i = 0; i < COUNT_OF(corners); i++)
                window[i] = normalise(load_vector(x, from + corners[i] + c, width - c, bf16), by,
                                      stretch.channel + c);

            const integers top_right = outdoes(window[1], window[0]);
            const integers bottom_right = outdoes(window[3], window[2]);
            const vector top = pick_vector(top_right, window[1], window[0]);
            const vector bottom = pick_vector(bottom_right, window[3], window[2]);
            const integers lower = outdoes(bottom, top);

            store_vector(y, to + c, width - c,
                         vector_at_least(pick_vector(lower, bottom, top), floor), bf16);
            store_choices(choice + to + c, width - c,
                          pick_integers(lower, 2 - bottom_right, -top_right));
        }
    }
}

INLINE void apply_ending(const struct cpu_call *call, struct norm_piece piece, enum ending ending,
                         bool bf16)
{
    struct sweep sweep = sweep_begin(call->op, false, piece.pixels);

    for (struct stretch stretch; sweep_next(&sweep, &stretch);)
        EACH_GROUP(first, width, call->op->in.channels,
                   apply_group(call, piece.by, group_of(stretch, first), width, ending, bf16));
}

INLINE void apply(const struct cpu_call *call, struct norm_piece piece, bool bf16)
{
    struct sweep sweep = sweep_begin(call->op, true, piece.pixels);

    if (call->op->pool) {
        for (struct stretch stretch; sweep_next(&sweep, &stretch);)
            EACH_GROUP(first, width, call->op->in.channels,
                       pool_group(call, piece.by, group_of(stretch, first), width, bf16));
    } else if (call->op->silu) {
        apply_ending(call, piece, ENDING_SILU, bf16);
    } else if (call->at[ROLE_SKIP]) {
        apply_ending(call, piece, ENDING_SKIP, bf16);
    } else {
        apply_ending(call, piece, ENDING_PLAIN, bf16);
    }
}

NORM_PASS(norm_apply, apply)
