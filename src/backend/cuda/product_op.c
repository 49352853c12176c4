/* An operation that is one product: with its epilogue fused, or else with stint's own kernels after
 * it. */
#include "backend/cuda/library_call.h"
#include "backend/cuda/product/runtime.h"
#include "base/memory.h"

/* The workspace has these in turn. */
enum spare {
    SPARE_WEIGHT, /* in the activations' type, if the program keeps no such copy */
    SPARE_BIAS,   /* likewise */
    SPARE_SUM,    /* the bare product, if it would else overwrite SKIP */
    SPARES
};

static const enum op_role spare_roles[SPARES] = {ROLE_WEIGHT, ROLE_BIAS, ROLE_SKIP};

static bool needs_spare(const struct op *op, enum spare spare, enum element element)
{
    const struct operand operand = op->operands[spare_roles[spare]];
    const struct operand result = op->operands[op_sum_role(op->kind)];

    if (operand.space == SPACE_NONE)
        return false;
    if (spare == SPARE_SUM)
        return operand.space == result.space && operand.offset == result.offset;
    return element != ELEMENT_F32 && operand.space != SPACE_STATE;
}

static size_t count_of(const struct op *op, enum spare spare)
{
    return op_operand_form(op, spare_roles[spare], PRECISION_FP32).count;
}

/* In floats. */
static size_t spare_offset(const struct op *op, enum spare spare, enum element element)
{
    size_t bytes = 0;

    for (enum spare before = 0; before < spare; before++)
        if (needs_spare(op, before, element))
            bytes += ROUND_UP(count_of(op, before) * element_bytes(element), OP_ALIGNMENT);
    return bytes / sizeof(float);
}

size_t product_op_workspace(const struct op *op, enum element element)
{
    return spare_offset(op, SPARES, element);
}

static void *spare_of(const struct kernel_call *call, enum spare spare)
{
    return call->workspace + spare_offset(call->op, spare, call->element);
}

/* Finds WEIGHT or BIAS in the activations' type. A computed or a gathered one is converted now. */
static int narrow(const struct library_call *call, enum spare spare, void **found,
                  struct error *error)
{
    const struct kernel_call *kernel = &call->kernel;
    const struct operand operand = kernel->op->operands[spare_roles[spare]];
    void *given = op_address(kernel->op, spare_roles[spare], kernel->bindings);

    if (needs_spare(kernel->op, spare, kernel->element)) {
        *found = spare_of(kernel, spare);
        return runtime_check(kernel_convert(kernel->stream, *found, kernel->element, given,
                                            ELEMENT_F32, count_of(kernel->op, spare)),
                             "convert a weight", error);
    }

    *found = given;
    if (given && kernel->element != ELEMENT_F32)
        *found = call->weights->memory + (operand.offset - call->weights->offset) / sizeof(float) *
                                             element_bytes(kernel->element);
    return 0;
}

static void *either(const struct kernel_call *call, enum op_role role, enum op_role otherwise)
{
    return op_address(call->op, op_has(call->op, role) ? role : otherwise, call->bindings);
}

/* `product` is where the bare product lies. */
static int queue_epilogue(const struct kernel_call *given, void *product, struct error *error)
{
    const enum op_space spare = SPACE_OPTIMIZER; /* which no product has */
    const enum op_role role = op_sum_role(given->op->kind);
    const struct operand *operands = given->op->operands;
    struct bindings bindings = *given->bindings;
    struct op op = {.kind = OP_ACTIVATE,
                    .in = role == ROLE_Y ? given->op->out : given->op->in,
                    .gate = GATE_GELU_TANH,
                    .operands = {[ROLE_X] = {spare},
                                 [ROLE_BIAS] = operands[ROLE_BIAS],
                                 [ROLE_SKIP] = operands[ROLE_SKIP],
                                 [ROLE_Y] = operands[role]}};
    const struct kernel_call call = {&op, &bindings, given->element, NULL, given->stream};

    bindings.spaces[spare] = product;

    cudaError_t status = kernel_activate(&call);

    op.kind = OP_GATE;
    op.operands[ROLE_X] = operands[role];
    op.operands[ROLE_BIAS] = (struct operand){0};
    op.operands[ROLE_Y] = operands[ROLE_GATED];
    if (status == cudaSuccess && op_has(&op, ROLE_Y))
        status = kernel_gate(&call);
    return runtime_check(status, "finish a product", error);
}

int product_op_queue(const struct library_call *call, struct error *error)
{
    const struct kernel_call *kernel = &call->kernel;
    const struct op *op = kernel->op;
    struct product_operands operands = {{
        [TENSOR_X] = either(kernel, op->kind == OP_MATMUL ? ROLE_ARGUMENT : ROLE_X, ROLE_DX),
        [TENSOR_WEIGHT] = either(kernel, ROLE_DWEIGHT, ROLE_ARGUMENT + 1),
        [TENSOR_Y] = either(kernel, ROLE_Y, ROLE_DY),
        [TENSOR_SKIP] = op_address(op, ROLE_SKIP, kernel->bindings),
        [TENSOR_GATED] = op_address(op, ROLE_GATED, kernel->bindings),
    }};
    void **tensors = operands.tensors;

    if (op_has(op, ROLE_WEIGHT) && narrow(call, SPARE_WEIGHT, &tensors[TENSOR_WEIGHT], error) < 0)
        return -1;
    if (call->fused)
        return narrow(call, SPARE_BIAS, &tensors[TENSOR_BIAS], error) < 0
                   ? -1
                   : library_call_run(call, PART_FUSED, &operands, error);

    if (needs_spare(op, SPARE_SUM, kernel->element))
        tensors[shape_result(op)] = spare_of(kernel, SPARE_SUM);
    if (library_call_run(call, 0, &operands, error) < 0)
        return -1;
    return shape_is_fused(op) ? queue_epilogue(kernel, tensors[shape_result(op)], error) : 0;
}
