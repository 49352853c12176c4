#include "model/recompute.h"

#include "model/lower/emit.h"

#include <stdlib.h>

/* What is known of each of the plan's buffers. */
struct origin {
    bool normalised;      /* a batch norm's gradient reads it as X */
    const struct op *op;  /* that made it, if it is to be made again */
    struct operand again; /* absent until it has been */
};

static struct origin *origin_of(struct origin *origins, struct operand operand)
{
    return operand.space == SPACE_SCRATCH ? &origins[operand.offset] : NULL;
}

/* An output that is pooled is small, and one whose input is not kept would save nothing. */
static void find_origins(const struct plan *plan, struct origin *origins)
{
    for (size_t i = plan->op_count; i-- > 0;) {
        const struct op *op = &plan->ops[i];
        struct origin *input = origin_of(origins, op->operands[ROLE_X]);

        if (input && op->kind == OP_NORM_BACK)
            input->normalised = true;
        else if (input && op->kind == OP_NORM && !op->pool && input->normalised)
            origin_of(origins, op->operands[ROLE_Y])->op = op;
    }
}

/* Emits the operation, after those that make its operands again. A repeated one leaves its results
 * in new buffers, so that the batch's statistics are final as early as ever. */
static struct operand emit_anew(struct lowering *lowering, struct origin *origins, struct op op,
                                bool repeated)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        struct origin *origin = origin_of(origins, op.operands[role]);
        const bool result =
            role == ROLE_Y || role == ROLE_BATCH_MEAN || role == ROLE_BATCH_VARIANCE;

        if (repeated && result && op_has(&op, role)) {
            op.operands[role] = new_buffer(lowering);
        } else if (origin && origin->op) {
            if (origin->again.space == SPACE_NONE)
                origin->again = emit_anew(lowering, origins, *origin->op, true);
            op.operands[role] = origin->again;
        }
    }
    op.repeats = repeated;
    emit(lowering, &op);
    return op.operands[ROLE_Y];
}

void recompute_norms(struct lowering *lowering)
{
    const struct plan before = *lowering->plan;
    struct origin *origins =
        memory_allocate(lowering->buffer_count, sizeof *origins, lowering->error);

    if (!origins) {
        lowering->failed = true;
        return;
    }

    find_origins(&before, origins);
    lowering->plan->ops = NULL;
    lowering->plan->op_count = lowering->op_capacity = 0;
    for (size_t i = 0; i < before.forward_count; i++)
        emit(lowering, &before.ops[i]);
    for (size_t i = before.forward_count; i < before.op_count; i++)
        emit_anew(lowering, origins, before.ops[i], false);

    free(before.ops);
    free(origins);
}
