/* Turns units of layers into operations, forward and backward. Private to src/model/. */
#ifndef STINT_MODEL_LOWER_H
#define STINT_MODEL_LOWER_H

#include "model/fusion.h"
#include "model/plan.h"

/* A layer's output. Until the arena is laid out, an operand in scratch space has a buffer's number
 * for its offset. Each buffer is written once. */
struct value {
    struct operand data;
    struct operand gradient; /* absent until a user has contributed to it */
    bool wants_gradient;     /* something trained lies before it */
    struct op forward;       /* the main operation that made it */
};

struct lowering {
    const struct model *model;
    const struct plan_options *options;
    struct plan *plan;
    struct value *values; /* for each layer */
    size_t op_capacity;
    size_t buffer_count;
    struct error *error;
    bool failed; /* operations are then dropped */
};

void lower_forward(struct lowering *lowering, const struct unit *unit);
void lower_backward(struct lowering *lowering, const struct unit *unit);

/* Ends the forward pass, and starts the last layer's gradient. */
void lower_loss(struct lowering *lowering);

#endif
