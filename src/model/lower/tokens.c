/* Position embedding and attention. */
#include "model/lower/kinds.h"

void position_forward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = main_op(lowering, unit, OP_EMBED);

    op.operands[ROLE_BIAS] = state_of(lowering, unit->layer, LAYER_BIAS);
    emit_main(lowering, unit, &op);
}

void position_backward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = backward_op(lowering, unit, OP_EMBED_BACK, lowering->values[unit->last].gradient,
                               KEEPING(ROLE_COUNT));

    op.operands[ROLE_DWEIGHT] = result_of(lowering, unit->layer, LAYER_WEIGHT);
    op.operands[ROLE_DBIAS] = result_of(lowering, unit->layer, LAYER_BIAS);
    if (wants_gradient(lowering, unit->layer->inputs[0]))
        emit_for_input(lowering, unit, &op);
    else
        emit(lowering, &op);
}

void attention_forward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = main_op(lowering, unit, OP_ATTENTION);

    op.first_only = unit->layer->first_only;
    op.operands[ROLE_ATTENTION] = new_buffer(lowering);
    op.operands[ROLE_WORK] = new_buffer(lowering);
    emit_main(lowering, unit, &op);
}

void attention_backward(struct lowering *lowering, const struct unit *unit)
{
    struct op op =
        backward_op(lowering, unit, OP_ATTENTION_BACK, lowering->values[unit->last].gradient,
                    KEEPING(ROLE_X, ROLE_ATTENTION));

    op.operands[ROLE_WORK] = new_buffer(lowering);
    emit_for_input(lowering, unit, &op);
}
