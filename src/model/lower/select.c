/* The layers without tensors that choose, average or rearrange values. */
#include "model/lower/kinds.h"

#include "base/random.h"

void max_pool_forward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = main_op(lowering, unit, OP_MAX_POOL);

    op.operands[ROLE_CHOICE] = new_buffer(lowering);
    emit_main(lowering, unit, &op);
}

void max_pool_backward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = backward_op(lowering, unit, OP_MAX_POOL_BACK,
                               lowering->values[unit->last].gradient, KEEPING(ROLE_CHOICE));

    emit_for_input(lowering, unit, &op);
}

void average_pool_forward(struct lowering *lowering, const struct unit *unit)
{
    const struct op op = main_op(lowering, unit, OP_AVERAGE_POOL);

    emit_main(lowering, unit, &op);
}

void average_pool_backward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = backward_op(lowering, unit, OP_AVERAGE_POOL_BACK,
                               lowering->values[unit->last].gradient, KEEPING(ROLE_COUNT));

    emit_for_input(lowering, unit, &op);
}

/* Dropout and a copy are their own gradients, run from the output's gradient to that of `input`. */
static void emit_reversed(struct lowering *lowering, const struct unit *unit, struct op op,
                          int input)
{
    if (!wants_gradient(lowering, input))
        return;

    op.in = extent_of(lowering, unit->last);
    op.out = extent_of(lowering, input);
    op.operands[ROLE_X] = lowering->values[unit->last].gradient;
    op.operands[ROLE_Y] = new_buffer(lowering);
    emit(lowering, &op);
    contribute(lowering, input, op.operands[ROLE_Y]);
}

void dropout_forward(struct lowering *lowering, const struct unit *unit)
{
    struct random_stream random =
        random_stream(lowering->options->seed, RANDOM_DROPOUT, (uint64_t)unit->last, 0);
    struct op op = main_op(lowering, unit, OP_DROPOUT);

    op.probability = unit->layer->probability;
    op.seed = random_word(&random);
    op.operands[ROLE_CONTROLS] = floats_at(SPACE_CONTROLS, 0);
    emit_main(lowering, unit, &op);
}

void dropout_backward(struct lowering *lowering, const struct unit *unit)
{
    emit_reversed(lowering, unit, lowering->values[unit->last].forward, unit->layer->inputs[0]);
}

void concatenate_forward(struct lowering *lowering, const struct unit *unit)
{
    const int second = unit->layer->inputs[1];
    struct op op = main_op(lowering, unit, OP_COPY);

    emit_main(lowering, unit, &op);
    op.first_channel = op.in.channels;
    op.in = extent_of(lowering, second);
    op.operands[ROLE_X] = lowering->values[second].data;
    emit(lowering, &op);
}

void concatenate_backward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = lowering->values[unit->last].forward;

    emit_reversed(lowering, unit, op, unit->layer->inputs[0]);
    op.first_channel = op.in.channels;
    emit_reversed(lowering, unit, op, unit->layer->inputs[1]);
}

void class_token_forward(struct lowering *lowering, const struct unit *unit)
{
    const struct op op = main_op(lowering, unit, OP_COPY);

    emit_main(lowering, unit, &op);
}

void class_token_backward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = lowering->values[unit->last].forward;

    op.clear = true;
    emit_reversed(lowering, unit, op, unit->layer->inputs[0]);
}
