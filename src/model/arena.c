#include "model/arena.h"

#include <stdlib.h>

struct buffer {
    size_t bytes; /* 0 if nothing uses it, or it lives in another */
    size_t first_op;
    size_t last_op;
    struct buffer *home; /* itself, or the buffer that it overwrites in place */
    size_t offset;
};

static struct buffer *buffer_of(struct buffer *buffers, const struct op *op, int role)
{
    return op->operands[role].space == SPACE_SCRATCH ? &buffers[op->operands[role].offset] : NULL;
}

static void find_lifetimes(const struct plan *plan, struct buffer *buffers,
                           enum precision precision)
{
    for (size_t i = 0; i < plan->op_count; i++) {
        for (int role = 0; role < ROLE_COUNT; role++) {
            struct buffer *buffer = buffer_of(buffers, &plan->ops[i], role);

            if (!buffer)
                continue;
            if (!buffer->home)
                *buffer = (struct buffer){.first_op = i, .home = buffer};

            const size_t bytes = op_operand_bytes(&plan->ops[i], (enum op_role)role, precision);
            buffer->bytes = MAX_OF(buffer->bytes, ROUND_UP(bytes, OP_ALIGNMENT));
            buffer->last_op = i;
        }
    }
}

/* Where op.h allows it, a result overwrites an input that nothing needs afterwards. */
static void reuse_in_place(const struct plan *plan, struct buffer *buffers)
{
    for (size_t i = 0; i < plan->op_count; i++) {
        const struct op *op = &plan->ops[i];
        const bool forward = op->kind == OP_ACTIVATE || op->kind == OP_DROPOUT;

        if (!forward && op->kind != OP_ACTIVATE_BACK && op->kind != OP_GATE_BACK)
            continue;

        struct buffer *input = buffer_of(buffers, op, forward ? ROLE_X : ROLE_DY);
        struct buffer *result = buffer_of(buffers, op, forward ? ROLE_Y : ROLE_DX);
        if (!input || !result || !input->home || input->last_op != i ||
            input == buffer_of(buffers, op, ROLE_SKIP))
            continue;

        result->home = input->home;
        result->home->last_op = result->last_op;
        result->bytes = 0;
    }
}

static int larger_first(const void *left, const void *right)
{
    const struct buffer *first = *(struct buffer *const *)left;
    const struct buffer *second = *(struct buffer *const *)right;

    if (first->bytes != second->bytes)
        return first->bytes > second->bytes ? -1 : 1;
    return first < second ? -1 : 1;
}

/* Puts order[count] in the lowest gap among those before it, which are sorted by offset and stay
 * so.
 */
static void place_next(struct buffer **order, size_t count)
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

int arena_place(struct plan *plan, size_t buffer_count, enum precision precision,
                struct error *error)
{
    struct buffer *buffers = memory_allocate(buffer_count, sizeof *buffers, error);
    struct buffer **order = memory_allocate(buffer_count, sizeof(struct buffer *), error);
    int result = -1;

    if (!buffers || !order)
        goto done;

    find_lifetimes(plan, buffers, precision);
    reuse_in_place(plan, buffers);
    for (size_t i = 0; i < buffer_count; i++)
        order[i] = &buffers[i];
    qsort(order, buffer_count, sizeof(struct buffer *), larger_first);

    for (size_t i = 0; i < buffer_count; i++)
        place_next(order, i);
    for (size_t i = 0; i < buffer_count; i++)
        plan->scratch_bytes = MAX_OF(plan->scratch_bytes, buffers[i].offset + buffers[i].bytes);

    for (struct op *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        for (int role = 0; role < ROLE_COUNT; role++) {
            const struct buffer *buffer = buffer_of(buffers, op, role);

            if (buffer && buffer->home)
                op->operands[role].offset = buffer->home->offset;
        }
    }
    result = 0;

done:
    free(order);
    free(buffers);
    return result;
}
