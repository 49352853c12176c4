#include "train/optimizer/sharded_update.h"

#include "base/memory.h"

enum {
    MAX_GROWTH = 3 /* operations that one becomes */
};

struct rewriter {
    struct update *own;
    const struct update *whole;
    const struct model *model;
    const struct sharding *sharding;
};

static size_t local_bytes(const struct sharding *sharding, size_t offset)
{
    return sharding_local(sharding, offset / sizeof(float)) * sizeof(float);
}

struct update sharded_update_outline(const struct update *whole, const struct model *model,
                                     const struct sharding *sharding)
{
    const size_t trained = sharding_local(sharding, model->trained_end);
    const bool has_sums = whole->pieces_offset > whole->sums_offset;
    struct update own = {.piece_count = whole->piece_count, .has_average = whole->has_average};

    for (size_t i = 0; whole->moment_names[i]; i++) {
        own.moment_names[i] = whole->moment_names[i];
        own.moment_floats += trained;
    }
    own.kept_floats =
        own.moment_floats + (own.has_average ? sharding_local(sharding, model->state_count) : 0);
    own.progress_offset = own.kept_floats * sizeof(float);
    own.work_offset = own.progress_offset + whole->work_offset - whole->progress_offset;
    own.sums_offset = own.work_offset + whole->sums_offset - whole->work_offset;
    own.pieces_offset = own.sums_offset + (has_sums ? trained * sizeof(float) : 0);

    /* The last room is for the overflow flag. */
    own.bytes = own.pieces_offset + whole->bytes - whole->pieces_offset + OP_ALIGNMENT;
    return own;
}

static size_t optimizer_offset(const struct rewriter *rewriter, size_t offset)
{
    const struct update *whole = rewriter->whole;
    const struct update *own = rewriter->own;
    const size_t moment_bytes = rewriter->model->trained_end * sizeof(float);
    const size_t average = whole->moment_floats * sizeof(float);

    if (offset >= whole->pieces_offset)
        return own->pieces_offset + offset - whole->pieces_offset;
    if (offset >= whole->sums_offset)
        return own->sums_offset + local_bytes(rewriter->sharding, offset - whole->sums_offset);
    if (offset >= whole->progress_offset)
        return own->progress_offset + offset - whole->progress_offset;
    if (offset >= average)
        return own->moment_floats * sizeof(float) +
               local_bytes(rewriter->sharding, offset - average);
    return offset / moment_bytes * local_bytes(rewriter->sharding, moment_bytes);
}

static struct op localise(const struct rewriter *rewriter, struct op op)
{
    const struct sharding *sharding = rewriter->sharding;
    const size_t first =
        op.operands[op.kind == OP_BLEND ? ROLE_BATCH_MEAN : ROLE_DWEIGHT].offset / sizeof(float);

    /* Every rank runs those on pieces, whatever it holds. */
    if (op.piece_count > 0)
        op.count = MAX_OF(sharding_local(sharding, op.count), 1);
    else if (op.kind != OP_RESCALE)
        op.count = sharding_local(sharding, first + op.count) - sharding_local(sharding, first);

    for (struct operand *operand = op.operands; operand < op.operands + ROLE_COUNT; operand++) {
        if (operand->space == SPACE_STATE || operand->space == SPACE_RESULT)
            operand->offset = local_bytes(sharding, operand->offset);
        else if (operand->space == SPACE_OPTIMIZER)
            operand->offset = optimizer_offset(rewriter, operand->offset);
    }
    return op;
}

static void add(struct update *own, struct op op, enum op_phase phase)
{
    op.phase = phase;
    own->ops[own->op_count++] = op;
}

/* Y = (X != 0). */
static struct op truth_of(struct operand x, struct operand y)
{
    return (struct op){
        .kind = OP_MAP,
        .layer = "the optimizer",
        .map = {1, 1, 1, {0}, {{FUNCTION_UNEQUAL, EXPRESSION_VALUE, {0, MAP_FIRST_CONSTANT}}}},
        .operands = {[ROLE_ARGUMENT] = x, [ROLE_Y] = y},
    };
}

/* An overflow on any rank is one on all. The flag travels as a float. */
static void share_overflow(struct update *own)
{
    static const struct view integer = {ELEMENT_I32, {1, {1}}, {1}};
    static const struct view real = {ELEMENT_F32, {1, {1}}, {1}};
    const struct operand flag = {SPACE_SCALER, offsetof(struct loss_scaler, overflow), &integer};
    const struct operand count = {SPACE_OPTIMIZER, own->bytes - OP_ALIGNMENT, &real};

    add(own, truth_of(flag, count), OP_PHASE_MEASURE);
    add(own, truth_of(count, flag), OP_PHASE_APPLY);
}

static bool takes_norms(const struct op *op)
{
    return op->piece_count > 0 &&
           (op->kind == OP_ADVANCE ? op->optimizer.clip_norm : op->optimizer.trust) > 0;
}

static struct op_range rewrite(const struct rewriter *rewriter, struct op_range range)
{
    const struct op *ops = rewriter->whole->ops;
    struct update *own = rewriter->own;
    const size_t first = own->op_count;

    for (size_t i = range.first; i < range.end; i++) {
        const struct op op = localise(rewriter, ops[i]);

        if (takes_norms(&op))
            add(own, op, OP_PHASE_MEASURE);
        if (op.count > 0)
            add(own, op, takes_norms(&op) ? OP_PHASE_APPLY : OP_PHASE_WHOLE);
        if (op.kind == OP_OVERFLOW && (i + 1 == range.end || ops[i + 1].kind != OP_OVERFLOW))
            share_overflow(own);
    }
    return (struct op_range){first, own->op_count};
}

int sharded_update_plan(struct update *own, const struct update *whole, const struct model *model,
                        const struct sharding *sharding, struct error *error)
{
    const struct rewriter rewriter = {own, whole, model, sharding};

    *own = sharded_update_outline(whole, model, sharding);
    own->ops = memory_allocate(MAX_GROWTH * whole->op_count, sizeof *own->ops, error);
    own->pieces = memory_allocate(whole->piece_count, sizeof *own->pieces, error);
    if (!own->ops || !own->pieces)
        return -1;

    for (size_t i = 0; i < whole->piece_count; i++) {
        struct op_piece piece = whole->pieces[i];
        const struct held_range held = sharding_held(
            sharding, (size_t)piece.first_line * PIECE_LINE, (size_t)piece.lines * PIECE_LINE);

        piece.first_line = (int32_t)(held.local / PIECE_LINE);
        piece.lines = (int32_t)(held.count / PIECE_LINE);
        own->pieces[i] = piece;
    }
    for (int task = 0; task < MAX_TASKS; task++) {
        own->after_slots[task] = rewrite(&rewriter, whole->after_slots[task]);
        own->after_step[task] = rewrite(&rewriter, whole->after_step[task]);
    }
    return 0;
}

size_t sharded_update_shared(const struct op *op, struct operand *where)
{
    *where = op->operands[op->kind == OP_MAP ? ROLE_Y : ROLE_WORK];
    if (op->phase != OP_PHASE_MEASURE)
        return 0;
    return op->kind == OP_MAP ? 1 : op->piece_count * sizeof(struct piece_work) / sizeof(float);
}
