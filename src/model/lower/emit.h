/* What the lowerings of all kinds of layer share. Private to src/model/. */
#ifndef STINT_MODEL_LOWER_EMIT_H
#define STINT_MODEL_LOWER_EMIT_H

#include "model/lower.h"

#define ABSENT ((struct operand){SPACE_NONE, 0})
#define KEEPING(...) ((const enum op_role[]){__VA_ARGS__, ROLE_COUNT})

static inline struct operand new_buffer(struct lowering *lowering)
{
    return (struct operand){SPACE_SCRATCH, lowering->buffer_count++};
}

static inline struct operand floats_at(enum op_space space, size_t offset)
{
    return (struct operand){space, offset * sizeof(float)};
}

static inline bool wants_gradient(const struct lowering *lowering, int layer)
{
    return layer != NONE && lowering->values[layer].wants_gradient;
}

static inline struct operand skip_of(const struct lowering *lowering, const struct unit *unit)
{
    return unit->skip == NONE ? ABSENT : lowering->values[unit->skip].data;
}

/* A layer's tensor; absent if it has none. */
struct operand state_of(const struct lowering *lowering, const struct layer *layer,
                        enum layer_tensor which);

/* The tensor's gradient or batch statistic; absent too if the tensor is frozen. */
struct operand result_of(const struct lowering *lowering, const struct layer *layer,
                         enum layer_tensor which);

struct extent extent_of(const struct lowering *lowering, int layer);

/* An element-wise operation on a layer's output, without operands yet. */
struct op pointwise(const struct lowering *lowering, enum op_kind kind, int layer);

/* The unit's main operation, from its input to a new buffer. */
struct op main_op(struct lowering *lowering, const struct unit *unit, enum op_kind kind);

/* An operation with the main one's shapes and settings, that takes its gradient `dy` and, of its
 * operands, those in `kept`: a list from KEEPING(). */
struct op backward_op(const struct lowering *lowering, const struct unit *unit, enum op_kind kind,
                      struct operand dy, const enum op_role *kept);

void emit(struct lowering *lowering, const struct op *op);
void emit_main(struct lowering *lowering, const struct unit *unit, const struct op *op);

/* Runs an operation for the gradient of the unit's input, into a new buffer. */
void emit_for_input(struct lowering *lowering, const struct unit *unit, struct op *op);

/* Adds to the gradient of a layer's output, which gets a part from each of its users. */
void contribute(struct lowering *lowering, int layer, struct operand part);

#endif
