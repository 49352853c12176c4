#include "graph/passes/lower.h"
#include "graph/passes/rewrite.h"

#include <stdlib.h>

enum {
    MAX_FITTED = 4096 /* of the largest buffers, whose search for a gap takes the square's time */
};

/* The memory of a base. */
struct buffer {
    size_t bytes; /* 0 if nothing uses it, or it lives in another */
    size_t first_op;
    size_t last_op;
    struct buffer *home; /* itself, or the buffer that it overwrites in place */
    size_t offset;
};

static const struct value *value_of(const struct op *op, int role)
{
    return op->operands[role].space == SPACE_SCRATCH ? (const struct value *)op->operands[role].view
                                                     : NULL;
}

static void find_lifetimes(const struct graph *graph, const struct lowered *lowered,
                           struct buffer *buffers)
{
    for (size_t i = 0; i < lowered->op_count; i++) {
        for (int role = 0; role < ROLE_COUNT; role++) {
            const struct value *value = value_of(&lowered->ops[i], role);
            struct buffer *buffer = value ? &buffers[value->base] : NULL;

            if (buffer && !buffer->home) {
                const size_t bytes =
                    (size_t)graph_count(graph, value->base) * element_bytes(value->view.element);

                *buffer = (struct buffer){ROUND_UP(bytes, OP_ALIGNMENT), i, .home = buffer};
            }
            if (buffer)
                buffer->last_op = i;
        }
    }
}

/* Where op.h allows it, a result overwrites an input that nothing needs afterwards. */
static bool overwrite(const struct graph *graph, const struct op *op, size_t index, int from,
                      int to, struct buffer *buffers)
{
    const struct value *input = value_of(op, from);
    const struct value *result = value_of(op, to);

    if (!input || !result || buffers[input->base].last_op != index ||
        buffers[result->base].first_op != index || input->view.element != result->view.element ||
        !view_is_dense(&input->view) || result != &graph->values[result->base] ||
        shape_count(&input->view.shape) != graph_count(graph, input->base))
        return false;
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (role != from && value_of(op, role) && value_of(op, role)->base == input->base)
            return false;
    }

    struct buffer *buffer = &buffers[result->base];
    buffer->home = buffers[input->base].home;
    buffer->home->last_op = buffer->last_op;
    buffer->bytes = 0;
    return true;
}

static void reuse_in_place(const struct graph *graph, const struct lowered *lowered,
                           struct buffer *buffers)
{
    for (size_t i = 0; i < lowered->op_count; i++) {
        const struct op *op = &lowered->ops[i];
        const enum op_kind kind = op->kind;

        if (kind == OP_ACTIVATE || kind == OP_DROPOUT || kind == OP_SOFTMAX)
            overwrite(graph, op, i, ROLE_X, ROLE_Y, buffers);
        if (kind == OP_ACTIVATE_BACK || kind == OP_GATE_BACK || kind == OP_SOFTMAX_BACK)
            overwrite(graph, op, i, ROLE_DY, ROLE_DX, buffers);
        if (op_has_weights(op) || kind == OP_LAYER_NORM_BACK)
            overwrite(graph, op, i, ROLE_SKIP, op_sum_role(kind), buffers);
        if (kind == OP_CROSS_ENTROPY)
            overwrite(graph, op, i, ROLE_X, ROLE_DX, buffers);
        for (int argument = 0; kind == OP_MAP && argument < op->map.argument_count; argument++) {
            if (overwrite(graph, op, i, ROLE_ARGUMENT + argument, ROLE_Y, buffers))
                break;
        }
    }
}

static int larger_first(const void *left, const void *right)
{
    const struct buffer *first = *(struct buffer *const *)left;
    const struct buffer *second = *(struct buffer *const *)right;

    if (first->bytes != second->bytes)
        return first->bytes > second->bytes ? -1 : 1;
    if (first->first_op != second->first_op)
        return first->first_op < second->first_op ? -1 : 1;
    return first < second ? -1 : 1;
}

/* Puts order[count] in the lowest gap among those before it, which stay sorted by offset. */
static void fit_next(struct buffer **order, size_t count)
{
    struct buffer *buffer = order[count];

    for (size_t i = 0; i < count && order[i]->offset < buffer->offset + buffer->bytes; i++) {
        if (order[i]->first_op <= buffer->last_op && buffer->first_op <= order[i]->last_op)
            buffer->offset = MAX_OF(buffer->offset, order[i]->offset + order[i]->bytes);
    }

    for (; count > 0 && order[count - 1]->offset > buffer->offset; count--)
        order[count] = order[count - 1];
    order[count] = buffer;
}

/* For the many small buffers of a long graph, which come by size and then in order of birth: takes
 * over the place of one of the last few of its size, if that has ended. */
static void stack_next(struct buffer **order, size_t count, size_t top)
{
    struct buffer *buffer = order[count];

    buffer->offset = top;
    for (size_t i = count;
         i-- > MAX_OF(MAX_FITTED, count - 64) && order[i]->bytes == buffer->bytes;) {
        if (order[i]->last_op < buffer->first_op) {
            buffer->offset = order[i]->offset;
            order[i]->last_op = SIZE_MAX;
            return;
        }
    }
}

static bool copies_onto_itself(const struct op *op)
{
    const struct value *input = value_of(op, ROLE_ARGUMENT);
    const struct value *result = value_of(op, ROLE_Y);

    return op->kind == OP_MAP && op->map.step_count == 1 &&
           op->map.steps[0].function == FUNCTION_IDENTITY && input && result &&
           op->operands[ROLE_ARGUMENT].offset == op->operands[ROLE_Y].offset;
}

static void settle(struct lowered *lowered, const struct buffer *buffers)
{
    const size_t forward_count = lowered->forward_count;
    size_t kept = 0;

    for (size_t i = 0; i < lowered->op_count; i++) {
        struct op *op = &lowered->ops[i];

        for (int role = 0; role < ROLE_COUNT; role++) {
            if (value_of(op, role))
                op->operands[role].offset += buffers[value_of(op, role)->base].home->offset;
        }
        if (!copies_onto_itself(op))
            lowered->ops[kept++] = *op;
        if (i < forward_count)
            lowered->forward_count = kept;
    }
    lowered->op_count = kept;
}

void pass_plan_memory(struct graph *graph, struct lowered *lowered)
{
    const size_t count = (size_t)graph->value_count;
    struct buffer *buffers = pass_allocate(graph, graph->value_count, sizeof *buffers);
    struct buffer **order = pass_allocate(graph, graph->value_count, sizeof(struct buffer *));

    if (buffers && order) {
        find_lifetimes(graph, lowered, buffers);
        reuse_in_place(graph, lowered, buffers);
        for (size_t i = 0; i < count; i++)
            order[i] = &buffers[i];
        qsort(order, count, sizeof(struct buffer *), larger_first);

        for (size_t i = 0; i < count && order[i]->bytes > 0; i++) {
            const struct buffer *buffer = order[i];

            if (i < MAX_FITTED)
                fit_next(order, i);
            else
                stack_next(order, i, lowered->scratch_bytes);
            lowered->scratch_bytes = MAX_OF(lowered->scratch_bytes, buffer->offset + buffer->bytes);
        }
        settle(lowered, buffers);
    }
    free(order);
    free(buffers);
}
