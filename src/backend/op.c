#include "backend/op.h"

#include "base/memory.h"

const char *op_name(enum op_kind kind)
{
    static const char *const names[OP_KINDS] = {
        [OP_INPUT] = "input",
        [OP_CONVOLUTION] = "convolution",
        [OP_CONVOLUTION_DATA] = "convolution data gradient",
        [OP_CONVOLUTION_WEIGHTS] = "convolution weight gradient",
        [OP_LINEAR] = "linear",
        [OP_LINEAR_DATA] = "linear data gradient",
        [OP_LINEAR_WEIGHTS] = "linear weight gradient",
        [OP_ACTIVATE] = "activation",
        [OP_ACTIVATE_BACK] = "activation gradient",
        [OP_GATE] = "gated activation",
        [OP_GATE_BACK] = "gated activation gradient",
        [OP_NORM] = "batch norm",
        [OP_NORM_BACK] = "batch norm gradient",
        [OP_LAYER_NORM] = "layer norm",
        [OP_LAYER_NORM_BACK] = "layer norm gradient",
        [OP_MAX_POOL] = "max pool",
        [OP_MAX_POOL_BACK] = "max pool gradient",
        [OP_AVERAGE_POOL] = "average pool",
        [OP_AVERAGE_POOL_BACK] = "average pool gradient",
        [OP_DROPOUT] = "dropout",
        [OP_EMBED] = "position embedding",
        [OP_EMBED_BACK] = "position embedding gradient",
        [OP_ATTENTION] = "attention",
        [OP_ATTENTION_BACK] = "attention gradient",
        [OP_CUSTOM] = "registered layer",
        [OP_CUSTOM_BACK] = "registered layer's gradient",
        [OP_LOSS] = "loss",
        [OP_MAP] = "element-wise chain",
        [OP_REDUCE] = "reduction",
        [OP_CUMSUM] = "cumulative sum",
        [OP_GATHER] = "gather",
        [OP_SCATTER] = "scatter",
        [OP_MATMUL] = "matrix product",
        [OP_SOFTMAX] = "softmax",
        [OP_SOFTMAX_BACK] = "softmax gradient",
        [OP_CAUSAL_ATTENTION] = "causal attention",
        [OP_CAUSAL_ATTENTION_BACK] = "causal attention gradient",
        [OP_CROSS_ENTROPY] = "cross entropy",
        [OP_RANDOM] = "random numbers",
        [OP_OVERFLOW] = "overflow check",
        [OP_ADVANCE] = "gradient norm",
        [OP_SGD] = "sgd",
        [OP_ADAM] = "adam",
        [OP_ACCUMULATE] = "sum of the tasks' gradients",
        [OP_BLEND] = "running mean",
        [OP_RESCALE] = "loss scale",
    };

    return names[kind];
}

uint32_t op_drop_threshold(const struct op *op)
{
    return (uint32_t)(op->probability * 0x1p32);
}

size_t op_attention_row(const struct op *op)
{
    return ROUND_UP(extent_area(op->in), 8);
}

static size_t attention_count(const struct op *op)
{
    return extent_pixels(op->in) * (size_t)op->heads * op_attention_row(op);
}

size_t op_attention_scores_bytes(const struct op *op)
{
    return ROUND_UP(attention_count(op) * sizeof(float), OP_ALIGNMENT);
}

/* The length of the fp32 vectors that an operation has beside its activations. */
static size_t vector_length(const struct op *op)
{
    const size_t inputs = (size_t)op->in.channels;
    const size_t outputs = (size_t)op->out.channels;

    switch (op->kind) {
    case OP_CONVOLUTION:
    case OP_CONVOLUTION_DATA:
    case OP_CONVOLUTION_WEIGHTS:
        return outputs * op_window_places(op) * (inputs / (size_t)op->groups);
    case OP_LINEAR:
    case OP_LINEAR_DATA:
    case OP_LINEAR_WEIGHTS:
        return outputs * inputs;
    default:
        return op->count > 0 ? op->count : inputs;
    }
}

static size_t weight_count(const struct op *op)
{
    if (op->kind == OP_EMBED || op->kind == OP_EMBED_BACK)
        return extent_area(op->out) * (size_t)op->out.channels;
    return vector_length(op);
}

/* How many means a norm takes. */
static size_t mean_count(const struct op *op)
{
    if (op->kind == OP_LAYER_NORM || op->kind == OP_LAYER_NORM_BACK)
        return extent_pixels(op->in);
    return vector_length(op) * (op->groups > 0 ? (size_t)op->in.samples : 1);
}

struct operand_form op_operand_form(const struct op *op, enum op_role role,
                                    enum precision precision)
{
    const enum element activation = precision_element(precision);
    const size_t samples = (size_t)op->in.samples;
    const struct view *view = op->operands[role].view;

    if (view && (op_is_generic(op) || role >= ROLE_ARGUMENT))
        return (struct operand_form){view->element, (size_t)shape_count(&view->shape)};

    if (op_has_weights(op) && (role == ROLE_BIAS || role == ROLE_SKIP || role == ROLE_GATED)) {
        const struct extent sum = op_sum_role(op->kind) == ROLE_Y ? op->out : op->in;

        return role == ROLE_BIAS ? (struct operand_form){ELEMENT_F32, (size_t)sum.channels}
                                 : (struct operand_form){activation, extent_count(sum)};
    }

    switch (role) {
    case ROLE_X:
        return (struct operand_form){op->kind == OP_INPUT ? op->source : activation,
                                     extent_count(op->in)};
    case ROLE_DX:
    case ROLE_SKIP:
    case ROLE_DSKIP:
        return (struct operand_form){activation, extent_count(op->in)};
    case ROLE_Y:
    case ROLE_DY:
        return (struct operand_form){activation, extent_count(op->out)};
    case ROLE_WEIGHT:
    case ROLE_DWEIGHT:
        return (struct operand_form){ELEMENT_F32, weight_count(op)};
    case ROLE_MASK:
        return (struct operand_form){ELEMENT_U8,
                                     extent_count(op->out) * element_bytes(activation) / 16};
    case ROLE_SAVED:
        if (op->kind == OP_ATTENTION || op->kind == OP_ATTENTION_BACK)
            return (struct operand_form){ELEMENT_F32, extent_pixels(op->in) * (size_t)op->heads};
        return (struct operand_form){ELEMENT_F32, 2 * mean_count(op)};
    case ROLE_ATTENTION:
        return (struct operand_form){activation, attention_count(op)};
    case ROLE_WORK:
        if (op->piece_count > 0)
            return (struct operand_form){ELEMENT_U8, op->piece_count * sizeof(struct piece_work)};
        return (struct operand_form){ELEMENT_U8,
                                     op_attention_scores_bytes(op) +
                                         attention_count(op) * element_bytes(activation)};
    case ROLE_CHOICE:
        return (struct operand_form){ELEMENT_U8, extent_count(op->out)};
    case ROLE_TARGET:
        return (struct operand_form){op->source,
                                     op->source == ELEMENT_I32 ? samples : extent_count(op->in)};
    case ROLE_LOSS:
        return (struct operand_form){ELEMENT_F32, op->sums_weights ? 2 : 1};
    case ROLE_OUTPUT:
        return (struct operand_form){ELEMENT_F32, extent_count(op->in)};
    case ROLE_SAMPLE_LOSS:
        return (struct operand_form){ELEMENT_F32, samples};
    case ROLE_PIECES:
        return (struct operand_form){ELEMENT_I32,
                                     op->piece_count * sizeof(struct op_piece) / sizeof(int32_t)};
    case ROLE_PROGRESS:
        return (struct operand_form){ELEMENT_U8, sizeof(struct optimizer_progress)};
    case ROLE_CONTROLS:
        return (struct operand_form){ELEMENT_U8, sizeof(struct step_controls)};
    case ROLE_SCALER:
        return (struct operand_form){ELEMENT_U8, sizeof(struct loss_scaler)};
    default:
        return (struct operand_form){ELEMENT_F32, vector_length(op)};
    }
}

size_t op_operand_bytes(const struct op *op, enum op_role role, enum precision precision)
{
    const struct operand_form form = op_operand_form(op, role, precision);

    return form.count * element_bytes(form.element);
}
