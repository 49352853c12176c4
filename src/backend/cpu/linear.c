#include "backend/cpu/linear.h"

#include "backend/cpu/matrix.h"

bool linear_suits(const struct op *op)
{
    for (int axis = 0; axis < 2 && op_is_convolution(op); axis++) {
        if (op->window.size[axis] != 1 || op->window.stride[axis] != 1 ||
            op->window.padding[axis] != 0)
            return false;
    }
    return op->groups <= 1 && op->depth.size == 0;
}

static struct matrix_product product_of(const struct op *op, void *const *at)
{
    const size_t rows = extent_pixels(op->out);
    const size_t inputs = (size_t)op->in.channels;
    const size_t outputs = (size_t)op->out.channels;

    if (op->kind == OP_CONVOLUTION || op->kind == OP_LINEAR)
        return (struct matrix_product){
            rows,       outputs, inputs, {at[ROLE_X], inputs}, {at[ROLE_WEIGHT], inputs, true},
            at[ROLE_Y], outputs};
    if (op->kind == OP_CONVOLUTION_DATA || op->kind == OP_LINEAR_DATA)
        return (struct matrix_product){
            rows,        inputs, outputs, {at[ROLE_DY], outputs}, {at[ROLE_WEIGHT], inputs},
            at[ROLE_DX], inputs};
    return (struct matrix_product){
        outputs,          inputs, rows,    {at[ROLE_DY], outputs, true}, {at[ROLE_X], inputs},
        at[ROLE_DWEIGHT], inputs, op->adds};
}

struct room linear_room(const struct op *op)
{
    const struct matrix_product sizes = product_of(op, (void *[ROLE_COUNT]){0});

    return matrix_room(&sizes);
}

void linear_run(const struct cpu_call *call)
{
    const struct matrix_product product = product_of(call->op, call->at);

    matrix_share(call, &product);
}
