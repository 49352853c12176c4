#include "backend/op.h"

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
        [OP_NORM] = "batch norm",
        [OP_NORM_BACK] = "batch norm gradient",
        [OP_MAX_POOL] = "max pool",
        [OP_MAX_POOL_BACK] = "max pool gradient",
        [OP_LOSS] = "loss",
        [OP_OVERFLOW] = "overflow check",
        [OP_SGD] = "sgd",
        [OP_BLEND] = "running statistics",
        [OP_RESCALE] = "loss scale",
    };

    return names[kind];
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
        return outputs * (size_t)(op->window.size[0] * op->window.size[1]) *
               (inputs / (size_t)op->groups);
    case OP_LINEAR:
    case OP_LINEAR_DATA:
    case OP_LINEAR_WEIGHTS:
        return outputs * inputs;
    default:
        return op->count > 0 ? op->count : inputs;
    }
}

struct operand_form op_operand_form(const struct op *op, enum op_role role,
                                    enum precision precision)
{
    const enum element activation = precision_element(precision);
    const size_t samples = (size_t)op->in.samples;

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
    case ROLE_SAVED:
        return (struct operand_form){ELEMENT_F32, 2 * vector_length(op)};
    case ROLE_CHOICE:
        return (struct operand_form){ELEMENT_U8, extent_count(op->out)};
    case ROLE_TARGET:
        return (struct operand_form){op->source,
                                     op->source == ELEMENT_I32 ? samples : extent_count(op->in)};
    case ROLE_LOSS:
        return (struct operand_form){ELEMENT_F32, 1};
    case ROLE_OUTPUT:
        return (struct operand_form){ELEMENT_F32, extent_count(op->in)};
    case ROLE_SAMPLE_LOSS:
        return (struct operand_form){ELEMENT_F32, samples};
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
