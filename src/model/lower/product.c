/* Convolutions and linear layers, and the activations that end them or stand alone. */
#include "model/lower/kinds.h"

/* Ends a unit with whichever it has of a bias, an add and a ReLU. */
static void activate(struct lowering *lowering, const struct unit *unit, struct operand x)
{
    struct op op = pointwise(lowering, OP_ACTIVATE, unit->last);

    lowering->values[unit->last].data = x;
    if (!unit->relu && !unit->layer->bias && unit->skip == NONE)
        return;

    op.layer = unit->layer->name;
    op.relu = unit->relu;
    op.operands[ROLE_X] = x;
    op.operands[ROLE_BIAS] = state_of(lowering, unit->layer, LAYER_BIAS);
    op.operands[ROLE_SKIP] = skip_of(lowering, unit);
    op.operands[ROLE_Y] = lowering->values[unit->last].data = new_buffer(lowering);
    emit(lowering, &op);
}

/* The gradient of what activate() was given, which is also that of the skip. */
static struct operand activate_back(struct lowering *lowering, const struct unit *unit)
{
    const struct value *value = &lowering->values[unit->last];
    struct op op = pointwise(lowering, OP_ACTIVATE_BACK, unit->last);

    op.operands[ROLE_DBIAS] = result_of(lowering, unit->layer, LAYER_BIAS);
    if (!unit->relu && !op_has(&op, ROLE_DBIAS))
        return value->gradient;

    op.layer = unit->layer->name;
    op.relu = unit->relu;
    op.operands[ROLE_Y] = unit->relu ? value->data : ABSENT;
    op.operands[ROLE_DY] = value->gradient;
    op.operands[ROLE_DX] = new_buffer(lowering);
    emit(lowering, &op);
    return op.operands[ROLE_DX];
}

/* The unit's GELU or SiLU of `x` and its bias, if it has one; or the gradient of that. */
static struct op gate_op(const struct lowering *lowering, const struct unit *unit,
                         enum op_kind kind, struct operand x)
{
    struct op op = pointwise(lowering, kind, unit->last);

    op.gate = unit->gate->kind == LAYER_GELU ? GATE_GELU : GATE_SILU;
    op.operands[ROLE_X] = x;
    op.operands[ROLE_BIAS] = state_of(lowering, unit->layer, LAYER_BIAS);
    return op;
}

static void gate(struct lowering *lowering, const struct unit *unit, struct operand x)
{
    struct op op = gate_op(lowering, unit, OP_GATE, x);

    op.operands[ROLE_Y] = lowering->values[unit->last].data = new_buffer(lowering);
    emit(lowering, &op);
}

static struct operand gate_back(struct lowering *lowering, const struct unit *unit,
                                struct operand x)
{
    struct op op = gate_op(lowering, unit, OP_GATE_BACK, x);

    op.operands[ROLE_DY] = lowering->values[unit->last].gradient;
    op.operands[ROLE_DX] = new_buffer(lowering);
    op.operands[ROLE_DBIAS] = result_of(lowering, unit->layer, LAYER_BIAS);
    emit(lowering, &op);
    return op.operands[ROLE_DX];
}

void product_forward(struct lowering *lowering, const struct unit *unit)
{
    const bool linear = unit->layer->kind == LAYER_LINEAR;
    const struct op op = main_op(lowering, unit, linear ? OP_LINEAR : OP_CONVOLUTION);

    emit_main(lowering, unit, &op);
    if (unit->gate)
        gate(lowering, unit, op.operands[ROLE_Y]);
    else
        activate(lowering, unit, op.operands[ROLE_Y]);
}

void product_backward(struct lowering *lowering, const struct unit *unit)
{
    const bool linear = unit->layer->kind == LAYER_LINEAR;
    const struct operand product = lowering->values[unit->last].forward.operands[ROLE_Y];
    const struct operand dy =
        unit->gate ? gate_back(lowering, unit, product) : activate_back(lowering, unit);
    struct op weights = backward_op(
        lowering, unit, linear ? OP_LINEAR_WEIGHTS : OP_CONVOLUTION_WEIGHTS, dy, KEEPING(ROLE_X));
    struct op data = backward_op(lowering, unit, linear ? OP_LINEAR_DATA : OP_CONVOLUTION_DATA, dy,
                                 KEEPING(ROLE_WEIGHT));

    weights.operands[ROLE_DWEIGHT] = result_of(lowering, unit->layer, LAYER_WEIGHT);
    if (op_has(&weights, ROLE_DWEIGHT))
        emit(lowering, &weights);
    if (wants_gradient(lowering, unit->layer->inputs[0]))
        emit_for_input(lowering, unit, &data);
    contribute(lowering, unit->skip, dy);
}

/* ReLU and add; and flatten, which needs no operation at all. */
void pointwise_forward(struct lowering *lowering, const struct unit *unit)
{
    activate(lowering, unit, lowering->values[unit->layer->inputs[0]].data);
}

void pointwise_backward(struct lowering *lowering, const struct unit *unit)
{
    const struct operand gradient = activate_back(lowering, unit);

    contribute(lowering, unit->layer->inputs[0], gradient);
    contribute(lowering, unit->skip, gradient);
}

void gate_forward(struct lowering *lowering, const struct unit *unit)
{
    gate(lowering, unit, lowering->values[unit->layer->inputs[0]].data);
}

void gate_backward(struct lowering *lowering, const struct unit *unit)
{
    const int input = unit->layer->inputs[0];

    contribute(lowering, input, gate_back(lowering, unit, lowering->values[input].data));
}
