#include "model/lower.h"

#define NORM_EPSILON 1e-5F

static const struct operand absent = {SPACE_NONE, 0};

static struct operand new_buffer(struct lowering *lowering)
{
    return (struct operand){SPACE_SCRATCH, lowering->buffer_count++};
}

static struct operand floats_at(enum op_space space, size_t offset)
{
    return (struct operand){space, offset * sizeof(float)};
}

/* A layer's tensor in the state, or its counterpart in the result. */
static struct operand tensor_in(const struct lowering *lowering, enum op_space space,
                                const struct layer *layer, enum layer_tensor which)
{
    const int tensor = layer->tensors[which];

    return tensor == NONE ? absent : floats_at(space, lowering->model->tensors[tensor].offset);
}

static struct extent extent_of(const struct lowering *lowering, int layer)
{
    const struct shape shape = lowering->model->layers[layer].shape;

    return (struct extent){lowering->options->micro_batch, shape.height, shape.width,
                           shape.channels};
}

static void emit(struct lowering *lowering, const struct op *op)
{
    struct plan *plan = lowering->plan;

    lowering->failed =
        lowering->failed || memory_reserve(&plan->ops, &lowering->op_capacity, plan->op_count + 1,
                                           sizeof *op, lowering->error) < 0;
    if (!lowering->failed)
        plan->ops[plan->op_count++] = *op;
}

/* An element-wise operation on a layer's output, without operands yet. */
static struct op pointwise(const struct lowering *lowering, enum op_kind kind, int layer)
{
    const struct extent extent = extent_of(lowering, layer);

    return (struct op){
        .kind = kind, .layer = lowering->model->layers[layer].name, .in = extent, .out = extent};
}

/* The unit's main operation, from its input to a new buffer. */
static struct op main_op(struct lowering *lowering, const struct unit *unit, enum op_kind kind)
{
    const struct layer *layer = unit->layer;

    return (struct op){
        .kind = kind,
        .layer = layer->name,
        .in = extent_of(lowering, layer->inputs[0]),
        .out = extent_of(lowering, unit->last),
        .window = layer->window,
        .groups = layer->groups,
        .operands[ROLE_X] = lowering->values[layer->inputs[0]].data,
        .operands[ROLE_Y] = new_buffer(lowering),
        .operands[ROLE_WEIGHT] = tensor_in(lowering, SPACE_STATE, layer, LAYER_WEIGHT),
    };
}

static void emit_main(struct lowering *lowering, const struct unit *unit, const struct op *op)
{
    lowering->values[unit->last].forward = *op;
    lowering->values[unit->last].data = op->operands[ROLE_Y];
    emit(lowering, op);
}

/* An operation with the main one's shapes and settings, that takes its gradient `dy` and, of its
 * operands, those in `kept`: a list that ends with ROLE_COUNT. */
static struct op backward_op(const struct lowering *lowering, const struct unit *unit,
                             enum op_kind kind, struct operand dy, const enum op_role *kept)
{
    const struct op *forward = &lowering->values[unit->last].forward;
    struct op op = *forward;

    op.kind = kind;
    for (int role = 0; role < ROLE_COUNT; role++)
        op.operands[role] = absent;
    for (; *kept != ROLE_COUNT; kept++)
        op.operands[*kept] = forward->operands[*kept];
    op.operands[ROLE_DY] = dy;
    return op;
}

#define KEEPING(...) ((const enum op_role[]){__VA_ARGS__, ROLE_COUNT})

static bool wants_gradient(const struct lowering *lowering, int layer)
{
    return layer != NONE && lowering->values[layer].wants_gradient;
}

/* Adds to the gradient of a layer's output, which gets a part from each of its users. */
static void contribute(struct lowering *lowering, int layer, struct operand part)
{
    if (!wants_gradient(lowering, layer))
        return;

    struct operand *gradient = &lowering->values[layer].gradient;
    if (gradient->space == SPACE_NONE) {
        *gradient = part;
        return;
    }

    struct op add = pointwise(lowering, OP_ACTIVATE, layer);
    add.operands[ROLE_X] = part;
    add.operands[ROLE_SKIP] = *gradient;
    add.operands[ROLE_Y] = *gradient = new_buffer(lowering);
    emit(lowering, &add);
}

/* Runs an operation for the gradient of the unit's input, into a new buffer. */
static void emit_for_input(struct lowering *lowering, const struct unit *unit, struct op *op)
{
    op->operands[ROLE_DX] = new_buffer(lowering);
    emit(lowering, op);
    contribute(lowering, unit->layer->inputs[0], op->operands[ROLE_DX]);
}

static struct operand skip_of(const struct lowering *lowering, const struct unit *unit)
{
    return unit->skip == NONE ? absent : lowering->values[unit->skip].data;
}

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
    op.operands[ROLE_BIAS] = tensor_in(lowering, SPACE_STATE, unit->layer, LAYER_BIAS);
    op.operands[ROLE_SKIP] = skip_of(lowering, unit);
    op.operands[ROLE_Y] = lowering->values[unit->last].data = new_buffer(lowering);
    emit(lowering, &op);
}

/* The gradient of what activate() was given, which is also that of the skip. */
static struct operand activate_back(struct lowering *lowering, const struct unit *unit)
{
    const struct value *value = &lowering->values[unit->last];
    struct op op = pointwise(lowering, OP_ACTIVATE_BACK, unit->last);

    if (!unit->relu && !unit->layer->bias)
        return value->gradient;

    op.layer = unit->layer->name;
    op.relu = unit->relu;
    op.operands[ROLE_Y] = unit->relu ? value->data : absent;
    op.operands[ROLE_DY] = value->gradient;
    op.operands[ROLE_DX] = new_buffer(lowering);
    op.operands[ROLE_DBIAS] = tensor_in(lowering, SPACE_RESULT, unit->layer, LAYER_BIAS);
    emit(lowering, &op);
    return op.operands[ROLE_DX];
}

static void input_forward(struct lowering *lowering, const struct unit *unit)
{
    const struct model *model = lowering->model;
    struct op op = pointwise(lowering, OP_INPUT, unit->last);

    op.source = model->form.element;
    op.operands[ROLE_X] = floats_at(SPACE_INPUT, 0);
    op.operands[ROLE_MEAN] = floats_at(SPACE_STATE, model->input_mean);
    op.operands[ROLE_DEVIATION] = floats_at(SPACE_STATE, model->input_deviation);
    op.operands[ROLE_Y] = new_buffer(lowering);
    emit_main(lowering, unit, &op);
}

static void product_forward(struct lowering *lowering, const struct unit *unit)
{
    const bool linear = unit->layer->kind == LAYER_LINEAR;
    const struct op op = main_op(lowering, unit, linear ? OP_LINEAR : OP_CONVOLUTION);

    emit_main(lowering, unit, &op);
    activate(lowering, unit, op.operands[ROLE_Y]);
}

static void product_backward(struct lowering *lowering, const struct unit *unit)
{
    const bool linear = unit->layer->kind == LAYER_LINEAR;
    const struct operand dy = activate_back(lowering, unit);
    struct op weights = backward_op(
        lowering, unit, linear ? OP_LINEAR_WEIGHTS : OP_CONVOLUTION_WEIGHTS, dy, KEEPING(ROLE_X));
    struct op data = backward_op(lowering, unit, linear ? OP_LINEAR_DATA : OP_CONVOLUTION_DATA, dy,
                                 KEEPING(ROLE_WEIGHT));

    weights.operands[ROLE_DWEIGHT] = tensor_in(lowering, SPACE_RESULT, unit->layer, LAYER_WEIGHT);
    emit(lowering, &weights);
    if (wants_gradient(lowering, unit->layer->inputs[0]))
        emit_for_input(lowering, unit, &data);
    contribute(lowering, unit->skip, dy);
}

static void norm_forward(struct lowering *lowering, const struct unit *unit)
{
    const struct layer *layer = unit->layer;
    struct op op = main_op(lowering, unit, OP_NORM);

    op.relu = unit->relu;
    op.pool = unit->pool;
    op.epsilon = NORM_EPSILON;
    op.operands[ROLE_BIAS] = tensor_in(lowering, SPACE_STATE, layer, LAYER_BIAS);
    op.operands[ROLE_MEAN] = tensor_in(lowering, SPACE_STATE, layer, LAYER_MEAN);
    op.operands[ROLE_VARIANCE] = tensor_in(lowering, SPACE_STATE, layer, LAYER_VARIANCE);
    op.operands[ROLE_BATCH_MEAN] = tensor_in(lowering, SPACE_RESULT, layer, LAYER_MEAN);
    op.operands[ROLE_BATCH_VARIANCE] = tensor_in(lowering, SPACE_RESULT, layer, LAYER_VARIANCE);
    op.operands[ROLE_SKIP] = skip_of(lowering, unit);
    op.operands[ROLE_SAVED] = new_buffer(lowering);
    op.operands[ROLE_CHOICE] = unit->pool ? new_buffer(lowering) : absent;
    emit_main(lowering, unit, &op);

    if (extent_pixels(op.in) == 1) {
        error_describe(lowering->error, STINT_BAD_INPUT,
                       "layer %s (batch_norm) would see one value for each channel; make "
                       "train.micro_batch larger than 1",
                       layer->name);
        lowering->failed = true;
    }
}

static void norm_backward(struct lowering *lowering, const struct unit *unit)
{
    const struct value *value = &lowering->values[unit->last];
    struct op op = backward_op(lowering, unit, OP_NORM_BACK, value->gradient,
                               KEEPING(ROLE_X, ROLE_WEIGHT, ROLE_SAVED, ROLE_CHOICE));
    struct operand dskip = value->gradient;

    if (unit->relu && wants_gradient(lowering, unit->skip))
        dskip = op.operands[ROLE_DSKIP] = new_buffer(lowering);
    op.operands[ROLE_Y] = unit->relu ? value->data : absent;
    op.operands[ROLE_DWEIGHT] = tensor_in(lowering, SPACE_RESULT, unit->layer, LAYER_WEIGHT);
    op.operands[ROLE_DBIAS] = tensor_in(lowering, SPACE_RESULT, unit->layer, LAYER_BIAS);
    emit_for_input(lowering, unit, &op);
    contribute(lowering, unit->skip, dskip);
}

static void max_pool_forward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = main_op(lowering, unit, OP_MAX_POOL);

    op.operands[ROLE_CHOICE] = new_buffer(lowering);
    emit_main(lowering, unit, &op);
}

static void max_pool_backward(struct lowering *lowering, const struct unit *unit)
{
    struct op op = backward_op(lowering, unit, OP_MAX_POOL_BACK,
                               lowering->values[unit->last].gradient, KEEPING(ROLE_CHOICE));

    emit_for_input(lowering, unit, &op);
}

/* ReLU and add; and flatten, which needs no operation at all. */
static void pointwise_forward(struct lowering *lowering, const struct unit *unit)
{
    activate(lowering, unit, lowering->values[unit->layer->inputs[0]].data);
}

static void pointwise_backward(struct lowering *lowering, const struct unit *unit)
{
    const struct operand gradient = activate_back(lowering, unit);

    contribute(lowering, unit->layer->inputs[0], gradient);
    contribute(lowering, unit->skip, gradient);
}

static const struct {
    void (*forward)(struct lowering *lowering, const struct unit *unit);
    void (*backward)(struct lowering *lowering, const struct unit *unit);
} lowerings[LAYER_KINDS] = {
    [LAYER_INPUT] = {input_forward, NULL},
    [LAYER_CONVOLUTION] = {product_forward, product_backward},
    [LAYER_LINEAR] = {product_forward, product_backward},
    [LAYER_BATCH_NORM] = {norm_forward, norm_backward},
    [LAYER_RELU] = {pointwise_forward, pointwise_backward},
    [LAYER_MAX_POOL] = {max_pool_forward, max_pool_backward},
    [LAYER_FLATTEN] = {pointwise_forward, pointwise_backward},
    [LAYER_ADD] = {pointwise_forward, pointwise_backward},
};

void lower_forward(struct lowering *lowering, const struct unit *unit)
{
    lowering->values[unit->last].wants_gradient =
        unit->layer->tensors[LAYER_WEIGHT] != NONE ||
        wants_gradient(lowering, unit->layer->inputs[0]) || wants_gradient(lowering, unit->skip);
    lowerings[unit->layer->kind].forward(lowering, unit);
}

void lower_backward(struct lowering *lowering, const struct unit *unit)
{
    if (lowering->values[unit->last].gradient.space != SPACE_NONE)
        lowerings[unit->layer->kind].backward(lowering, unit);
}

void lower_loss(struct lowering *lowering)
{
    const struct model *model = lowering->model;
    const int last = model->layer_count - 1;
    struct op op = pointwise(lowering, OP_LOSS, last);

    op.loss = lowering->options->loss;
    op.source = model->form.target == TARGET_CLASS ? ELEMENT_I32 : ELEMENT_F32;
    op.scale = 1 / (float)lowering->options->batch;
    op.operands[ROLE_X] = lowering->values[last].data;
    op.operands[ROLE_TARGET] = floats_at(SPACE_TARGET, 0);
    op.operands[ROLE_LOSS] = floats_at(SPACE_RESULT, model->running_end);
    op.operands[ROLE_DX] = new_buffer(lowering);
    op.operands[ROLE_OUTPUT] = floats_at(SPACE_OUTPUT, 0);
    op.operands[ROLE_SAMPLE_LOSS] = floats_at(SPACE_OUTPUT, extent_count(op.in));
    if (precision_is_scaled(lowering->options->precision))
        op.operands[ROLE_SCALER] = floats_at(SPACE_SCALER, 0);

    emit(lowering, &op);
    contribute(lowering, last, op.operands[ROLE_DX]);
    lowering->plan->forward_count = lowering->plan->op_count;
    lowering->plan->output_bytes = (extent_count(op.in) + (size_t)op.in.samples) * sizeof(float);
}
