/* Convolutions and linear layers. All three passes visit the same triples of input, weight and
 * output, and differ in which of the three they add to. */
#include "reference/reference.h"

#include <string.h>

static enum op_role result_of(const struct op *op)
{
    if (op->kind == OP_CONVOLUTION || op->kind == OP_LINEAR)
        return ROLE_Y;
    return op->kind == OP_CONVOLUTION_DATA || op->kind == OP_LINEAR_DATA ? ROLE_DX : ROLE_DWEIGHT;
}

static void clear_result(const struct reference_call *call)
{
    const enum op_role role = result_of(call->op);

    memset(call->at[role], 0,
           op_operand_form(call->op, role, PRECISION_FP32).count * sizeof(double));
}

static void visit(const struct reference_call *call, size_t x, size_t weight, size_t y)
{
    double *const *at = call->at;

    if (result_of(call->op) == ROLE_Y)
        at[ROLE_Y][y] += at[ROLE_X][x] * at[ROLE_WEIGHT][weight];
    else if (result_of(call->op) == ROLE_DX)
        at[ROLE_DX][x] += at[ROLE_DY][y] * at[ROLE_WEIGHT][weight];
    else
        at[ROLE_DWEIGHT][weight] += at[ROLE_DY][y] * at[ROLE_X][x];
}

void reference_convolution(const struct reference_call *call)
{
    const struct op *op = call->op;
    const int places = (int)op_window_places(op);
    const size_t outputs = (size_t)op->out.channels;
    const size_t group_inputs = (size_t)(op->in.channels / op->groups);
    const size_t group_outputs = outputs / (size_t)op->groups;

    clear_result(call);
    for (size_t pixel = 0; pixel < extent_pixels(op->out); pixel++) {
        for (int place = 0; place < places; place++) {
            const ptrdiff_t start = reference_window(op, &op->window, pixel, place);

            for (size_t o = 0; start >= 0 && o < outputs; o++) {
                for (size_t i = 0; i < group_inputs; i++)
                    visit(call, (size_t)start + o / group_outputs * group_inputs + i,
                          (o * places + place) * group_inputs + i, pixel * outputs + o);
            }
        }
    }
}

void reference_linear(const struct reference_call *call)
{
    const size_t inputs = (size_t)call->op->in.channels;
    const size_t outputs = (size_t)call->op->out.channels;

    if (!call->op->adds)
        clear_result(call);
    for (size_t row = 0; row < extent_pixels(call->op->in); row++) {
        for (size_t o = 0; o < outputs; o++) {
            for (size_t i = 0; i < inputs; i++)
                visit(call, row * inputs + i, o * inputs + i, row * outputs + o);
        }
    }
}
