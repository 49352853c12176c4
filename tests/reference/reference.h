/* Each operation of op.h in plain loops and fp64, for the back ends to be held against. */
#ifndef STINT_TESTS_REFERENCE_H
#define STINT_TESTS_REFERENCE_H

#include "backend/op.h"

/* Every operand is an array of doubles, NULL if absent. Structs are their fields in turn. An
 * operand with a view points at its first element, and its strides count doubles. */
struct reference_call {
    const struct op *op;
    double *at[ROLE_COUNT];
    bool training;
    int first_sample;
};

enum {
    CONTROLS_STEP,
    CONTROLS_RATE
};

enum {
    SCALER_SCALE,
    SCALER_GOOD_STEPS,
    SCALER_OVERFLOW
};

enum {
    PROGRESS_STEPS,
    PROGRESS_FACTOR,
    PROGRESS_CORRECTIONS,
    PROGRESS_FIELDS = PROGRESS_CORRECTIONS + 2
};

enum {
    PIECE_FIRST_LINE,
    PIECE_LINES,
    PIECE_TENSOR_PIECES,
    PIECE_DECAYS,
    PIECE_FIELDS
};

typedef void reference(const struct reference_call *call);

reference reference_run; /* any operation, through one of those below */
reference reference_input, reference_convolution, reference_linear, reference_activate,
    reference_activate_back, reference_norm, reference_norm_back, reference_max_pool,
    reference_max_pool_back, reference_loss, reference_overflow, reference_advance,
    reference_optimizer, reference_accumulate, reference_blend, reference_rescale;

reference reference_gate, reference_gate_back, reference_layer_norm, reference_layer_norm_back,
    reference_average_pool, reference_dropout, reference_embed, reference_embed_back,
    reference_attention, reference_attention_back;

reference reference_map, reference_reduce, reference_cumsum, reference_gather, reference_scatter,
    reference_matmul, reference_softmax, reference_softmax_back, reference_random,
    reference_causal_attention, reference_cross_entropy;

/* How far from a view's first element the one with that row-major index lies. */
int64_t reference_place(const struct view *view, int64_t index);

bool reference_overflowed(const struct reference_call *call);

/* Adds term i of a tensor, taken in order, to sums[i % count]. Does nothing if `sums` is absent. */
void reference_sum_into(double *sums, size_t count, size_t i, double term);

/* The index into X of a place in the window of Y's pixel, at channel 0; -1 in the padding. */
ptrdiff_t reference_window(const struct op *op, const struct window *window, size_t pixel,
                           int place);

#endif
