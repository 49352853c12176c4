/* Batch norm and layer norm. */
#include "model/lower/kinds.h"

void batch_norm_forward(struct lowering *lowering, const struct unit *unit)
{
    const struct layer *layer = unit->layer;
    struct op op = main_op(lowering, unit, OP_NORM);

    op.relu = unit->relu;
    op.pool = unit->pool;
    op.frozen = lowering->model->tensors[layer->tensors[LAYER_MEAN]].kind != TENSOR_RUNNING;
    op.operands[ROLE_BIAS] = state_of(lowering, layer, LAYER_BIAS);
    op.operands[ROLE_MEAN] = state_of(lowering, layer, LAYER_MEAN);
    op.operands[ROLE_VARIANCE] = state_of(lowering, layer, LAYER_VARIANCE);
    op.operands[ROLE_BATCH_MEAN] = result_of(lowering, layer, LAYER_MEAN);
    op.operands[ROLE_BATCH_VARIANCE] = result_of(lowering, layer, LAYER_VARIANCE);
    op.operands[ROLE_SKIP] = skip_of(lowering, unit);
    op.operands[ROLE_SAVED] = new_buffer(lowering);
    op.operands[ROLE_CHOICE] = unit->pool ? new_buffer(lowering) : ABSENT;
    emit_main(lowering, unit, &op);

    if (extent_pixels(op.in) == 1 && !op.frozen) {
        error_describe(lowering->error, STINT_BAD_INPUT,
                       "layer %s (batch_norm) would see one value for each channel; make "
                       "train.micro_batch larger than 1",
                       layer->name);
        lowering->failed = true;
    }
}

void batch_norm_backward(struct lowering *lowering, const struct unit *unit)
{
    const struct value *value = &lowering->values[unit->last];
    struct op op = backward_op(lowering, unit, OP_NORM_BACK, value->gradient,
                               KEEPING(ROLE_X, ROLE_WEIGHT, ROLE_SAVED, ROLE_CHOICE));
    struct operand dskip = value->gradient;

    if (unit->relu && wants_gradient(lowering, unit->skip))
        dskip = op.operands[ROLE_DSKIP] = new_buffer(lowering);
    op.operands[ROLE_Y] = unit->relu ? value->data : ABSENT;
    if (unit->relu && unit->skip == NONE)
        op.operands[ROLE_BIAS] = value->forward.operands[ROLE_BIAS];
    op.operands[ROLE_DWEIGHT] = result_of(lowering, unit->layer, LAYER_WEIGHT);
    op.operands[ROLE_DBIAS] = result_of(lowering, unit->layer, LAYER_BIAS);
    emit_for_input(lowering, unit, &op);
    contribute(lowering, unit->skip, dskip);
}

void layer_norm_forward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = main_op(lowering, unit, OP_LAYER_NORM);

    op.operands[ROLE_BIAS] = state_of(lowering, unit->layer, LAYER_BIAS);
    op.operands[ROLE_SAVED] = new_buffer(lowering);
    emit_main(lowering, unit, &op);
}

void layer_norm_backward(struct lowering *lowering, const struct unit *unit)
{
    struct op op =
        backward_op(lowering, unit, OP_LAYER_NORM_BACK, lowering->values[unit->last].gradient,
                    KEEPING(ROLE_X, ROLE_WEIGHT, ROLE_SAVED));

    op.operands[ROLE_DWEIGHT] = result_of(lowering, unit->layer, LAYER_WEIGHT);
    op.operands[ROLE_DBIAS] = result_of(lowering, unit->layer, LAYER_BIAS);
    emit_for_input(lowering, unit, &op);
}
