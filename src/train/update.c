#include "train/update.h"

#include "base/text.h"

#include <stdlib.h>

/* PyTorch's, for batch norm. */
#define RUNNING_MOMENTUM 0.1F

/* timm's rule. The position embedding and the class token are no layer's "weight". */
static bool is_norm_or_bias(const struct tensor *tensor)
{
    return tensor->rank <= 1 || !text_ends_with(tensor->name, ".weight");
}

/* A tensor's last line runs into its padding, which is zero in every vector and stays so. */
static int cut_pieces(struct update *update, const struct optimizer *optimizer,
                      const struct model *model, struct error *error)
{
    size_t capacity = 0;

    for (int i = 0; i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];
        const size_t lines = DIVIDE_UP(tensor->count, PIECE_LINE);
        const size_t count = DIVIDE_UP(lines, PIECE_MOST_LINES);

        if (tensor->kind != TENSOR_TRAINED)
            continue;
        if (memory_reserve(&update->pieces, &capacity, update->piece_count + count,
                           sizeof *update->pieces, error) < 0)
            return -1;

        for (size_t done = 0; done < lines; done += PIECE_MOST_LINES)
            update->pieces[update->piece_count++] = (struct op_piece){
                .first_line = (int32_t)(tensor->offset / PIECE_LINE + done),
                .lines = (int32_t)MIN_OF(lines - done, PIECE_MOST_LINES),
                .tensor_pieces = done == 0 ? (int32_t)count : 0,
                .decays = optimizer->decays_all || !is_norm_or_bias(tensor),
            };
    }
    return 0;
}

/* Takes room at the end of optimizer space, and gives its offset. */
static size_t reserve(struct update *update, size_t bytes)
{
    const size_t offset = update->bytes;

    update->bytes += ROUND_UP(bytes, OP_ALIGNMENT);
    return offset;
}

static void lay_out(struct update *update, const struct optimizer *optimizer,
                    const struct model *model)
{
    if (optimizer->kind == OP_ADAM) {
        update->moment_names[0] = "exp_avg";
        update->moment_names[1] = "exp_avg_sq";
    } else if (optimizer->settings.momentum > 0) {
        update->moment_names[0] = "momentum_buffer";
    }

    for (size_t i = 0; update->moment_names[i]; i++)
        update->moment_floats += model->trained_end;
    update->has_average = optimizer->average_decay > 0;
    update->kept_floats = update->moment_floats + (update->has_average ? model->state_count : 0);

    reserve(update, update->kept_floats * sizeof(float));
    update->progress_offset = reserve(update, sizeof(struct optimizer_progress));
    update->pieces_offset = reserve(update, update->piece_count * sizeof(struct op_piece));
    update->work_offset = reserve(update, update->piece_count * sizeof(struct piece_work));
}

static struct op *add_op(struct update *update, enum op_kind kind, size_t count,
                         const struct op *loss)
{
    struct op *op = &update->ops[update->op_count++];

    *op = (struct op){.kind = kind, .layer = "the optimizer", .count = count};
    op->operands[ROLE_SCALER] = loss->operands[ROLE_SCALER];
    return op;
}

static struct op *add_on_pieces(struct update *update, enum op_kind kind,
                                const struct optimizer *optimizer, size_t count,
                                const struct op *loss)
{
    struct op *op = add_op(update, kind, count, loss);

    op->optimizer = optimizer->settings;
    op->piece_count = update->piece_count;
    op->operands[ROLE_DWEIGHT].space = SPACE_RESULT;
    op->operands[ROLE_PROGRESS] = (struct operand){SPACE_OPTIMIZER, update->progress_offset};
    op->operands[ROLE_PIECES] = (struct operand){SPACE_OPTIMIZER, update->pieces_offset};
    op->operands[ROLE_WORK] = (struct operand){SPACE_OPTIMIZER, update->work_offset};
    return op;
}

static void add_optimizer(struct update *update, const struct optimizer *optimizer, size_t count,
                          const struct op *loss)
{
    struct op *advance = add_on_pieces(update, OP_ADVANCE, optimizer, count, loss);
    struct op *move = add_on_pieces(update, optimizer->kind, optimizer, count, loss);

    advance->sums_weights = loss->sums_weights;
    if (loss->sums_weights)
        advance->operands[ROLE_LOSS] = loss->operands[ROLE_LOSS];

    move->operands[ROLE_WEIGHT].space = SPACE_STATE;
    move->operands[ROLE_CONTROLS].space = SPACE_CONTROLS;
    if (update->moment_names[0])
        move->operands[ROLE_VELOCITY].space = SPACE_OPTIMIZER;
    if (update->moment_names[1])
        move->operands[ROLE_SQUARE] = (struct operand){SPACE_OPTIMIZER, count * sizeof(float)};
}

static void add_running_statistics(struct update *update, const struct model *model, int slots,
                                   const struct op *loss)
{
    struct op *op = add_op(update, OP_BLEND, model->running_end - model->trained_end, loss);
    const size_t offset = model->trained_end * sizeof(float);

    op->momentum = RUNNING_MOMENTUM;
    op->scale = 1 / (float)slots;
    op->operands[ROLE_MEAN] = (struct operand){SPACE_STATE, offset};
    op->operands[ROLE_BATCH_MEAN] = (struct operand){SPACE_RESULT, offset};
}

/* The rest of the state never changes, so its average is the copy that it began as. */
static void add_average(struct update *update, const struct model *model, double decay,
                        const struct op *loss)
{
    struct op *op = add_op(update, OP_BLEND, model->running_end, loss);

    op->momentum = (float)(1 - decay);
    op->scale = 1;
    op->operands[ROLE_MEAN] =
        (struct operand){SPACE_OPTIMIZER, update->moment_floats * sizeof(float)};
    op->operands[ROLE_BATCH_MEAN].space = SPACE_STATE;
    op->operands[ROLE_PROGRESS] = (struct operand){SPACE_OPTIMIZER, update->progress_offset};
}

int update_plan(struct update *update, const struct optimizer *optimizer, const struct model *model,
                const struct plan *plan, int slots, struct error *error)
{
    const struct op *loss = &plan->ops[plan->forward_count - 1];
    const bool scaled = op_has(loss, ROLE_SCALER);

    *update = (struct update){0};
    if (cut_pieces(update, optimizer, model, error) < 0)
        return -1;
    lay_out(update, optimizer, model);

    if (scaled)
        add_op(update, OP_OVERFLOW, model->running_end, loss)->operands[ROLE_DWEIGHT].space =
            SPACE_RESULT;
    add_optimizer(update, optimizer, model->trained_end, loss);
    if (model->running_end > model->trained_end)
        add_running_statistics(update, model, slots, loss);
    if (update->has_average)
        add_average(update, model, optimizer->average_decay, loss);
    if (scaled)
        add_op(update, OP_RESCALE, 1, loss);
    return 0;
}

void update_release(struct update *update)
{
    free(update->pieces);
}
