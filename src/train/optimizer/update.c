#include "train/optimizer/update.h"

#include "base/text.h"
#include "graph/ops/ports.h"
#include "model/trunk.h"
#include "train/optimizer/groups.h"

#include <stdlib.h>

enum {
    ALL_GROUPS = -1
};

/* Neighbours among the update's pieces. */
struct table {
    size_t first;
    size_t count;
};

/* What moves as one: the whole model, or with tasks the trunk or one task's own tensors. */
struct part {
    int task; /* or NONE */
    const struct model *model;
    struct region trained;
    struct region running;
    struct table table;
};

/* After a failure, further operations go to `spare`. */
struct planner {
    struct update *update;
    const struct optimizer *optimizer;
    const struct update_run *resolved;
    struct operand scaler;
    struct operand gradient; /* what the optimizer reads */
    size_t op_capacity;
    size_t piece_capacity;
    struct op spare;
    struct error *error;
    bool failed;
};

static void add_piece(struct planner *planner, struct op_piece piece)
{
    struct update *update = planner->update;

    planner->failed = planner->failed ||
                      memory_reserve(&update->pieces, &planner->piece_capacity,
                                     update->piece_count + 1, sizeof piece, planner->error) < 0;
    if (!planner->failed)
        update->pieces[update->piece_count++] = piece;
}

/* Cuts those of a model's trained tensors that lie in the region and the group. A tensor's last
 * line runs into its padding, which is zero in every vector and stays so. */
static struct table add_table(struct planner *planner, const struct model *model,
                              struct region region, int group)
{
    const struct update *update = planner->update;

    while (!planner->failed && update->piece_count * sizeof *update->pieces % OP_ALIGNMENT != 0)
        add_piece(planner, (struct op_piece){0});

    const size_t first = update->piece_count;
    for (int i = 0; i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];
        const size_t lines = DIVIDE_UP(tensor->count, PIECE_LINE);
        const size_t count = DIVIDE_UP(lines, PIECE_MAX_LINES);

        if (tensor->offset < region.first || tensor->offset >= region.end ||
            !trunk_uses(model, tensor) ||
            (group != ALL_GROUPS && groups_find(planner->optimizer->config, tensor) != group))
            continue;
        for (size_t done = 0; done < lines; done += PIECE_MAX_LINES)
            add_piece(planner, (struct op_piece){
                                   .first_line = (int32_t)(tensor->offset / PIECE_LINE + done),
                                   .lines = (int32_t)MIN_OF(lines - done, PIECE_MAX_LINES),
                                   .tensor_pieces = done == 0 ? (int32_t)count : 0,
                                   .decays = planner->optimizer->decays_all || tensor->is_weight,
                               });
    }
    return (struct table){first, update->piece_count - first};
}

/* Takes room at the end of optimizer space, and gives its offset. */
static size_t reserve(struct update *update, size_t bytes)
{
    const size_t offset = update->bytes;

    update->bytes += ROUND_UP(bytes, OP_ALIGNMENT);
    return offset;
}

/* The tables come last, since more may follow the first, which is the longest. */
static void lay_out(struct planner *planner)
{
    struct update *update = planner->update;
    const struct optimizer *optimizer = planner->optimizer;
    const struct model *model = planner->resolved->model;
    const size_t heads = planner->resolved->tasks ? (size_t)planner->resolved->task_count : 0;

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
    update->progress_offset = reserve(update, (1 + heads) * OP_ALIGNMENT);
    update->work_offset = reserve(update, update->piece_count * sizeof(struct piece_work));
    update->sums_offset = update->bytes;
    if (heads > 0)
        planner->gradient =
            (struct operand){SPACE_OPTIMIZER, reserve(update, model->trained_end * sizeof(float))};
    update->pieces_offset = update->bytes;
}

/* It is valid until the next is added. One with nothing to work on is left out. */
static struct op *add_op(struct planner *planner, enum op_kind kind, size_t count)
{
    struct update *update = planner->update;

    planner->failed =
        planner->failed || memory_reserve(&update->ops, &planner->op_capacity, update->op_count + 1,
                                          sizeof *update->ops, planner->error) < 0;

    struct op *op =
        planner->failed || count == 0 ? &planner->spare : &update->ops[update->op_count++];
    *op = (struct op){.kind = kind, .layer = "the optimizer", .count = count};
    op->operands[ROLE_SCALER] = planner->scaler;
    return op;
}

static struct operand progress_of(const struct planner *planner, const struct part *part)
{
    return (struct operand){SPACE_OPTIMIZER, update_progress(planner->update, part->task)};
}

static struct op *add_on_pieces(struct planner *planner, enum op_kind kind, const struct part *part,
                                struct table table)
{
    const struct update *update = planner->update;
    struct op *op =
        add_op(planner, kind, table.count > 0 ? planner->resolved->model->trained_end : 0);

    op->optimizer = planner->optimizer->settings;
    op->piece_count = table.count;
    op->operands[ROLE_DWEIGHT] = planner->gradient;
    op->operands[ROLE_PROGRESS] = progress_of(planner, part);
    op->operands[ROLE_PIECES] = (struct operand){
        SPACE_OPTIMIZER, update->pieces_offset + table.first * sizeof(struct op_piece)};
    op->operands[ROLE_WORK] = (struct operand){SPACE_OPTIMIZER, update->work_offset};
    return op;
}

static void add_group_move(struct planner *planner, const struct part *part, int group,
                           struct table table)
{
    const struct update *update = planner->update;
    struct op *move = add_on_pieces(planner, planner->optimizer->kind, part, table);

    move->optimizer = groups_settings(planner->optimizer->config, group, move->optimizer);
    move->operands[ROLE_WEIGHT].space = SPACE_STATE;
    move->operands[ROLE_CONTROLS].space = SPACE_CONTROLS;
    if (update->moment_names[0])
        move->operands[ROLE_VELOCITY].space = SPACE_OPTIMIZER;
    if (update->moment_names[1])
        move->operands[ROLE_SQUARE] = floats_at(SPACE_OPTIMIZER, move->count);
}

/* Each group moves by an operation of its own, and so do the tensors that are in none. */
static void add_move(struct planner *planner, const struct part *part)
{
    const int count = groups_count(planner->optimizer->config);

    for (int group = 0; group <= count; group++)
        add_group_move(planner, part, group,
                       count == 0 ? part->table
                                  : add_table(planner, part->model, part->trained, group));
}

static void divide_by_class_weights(const struct planner *planner, struct op *op,
                                    const struct plan *plan)
{
    op->sums_weights = plan->sums_weights;
    if (op->sums_weights)
        op->operands[ROLE_LOSS] = floats_at(SPACE_RESULT, planner->resolved->model->running_end);
}

static void add_overflow(struct planner *planner, struct region region)
{
    if (planner->scaler.space != SPACE_NONE)
        add_op(planner, OP_OVERFLOW, region.end - region.first)->operands[ROLE_DWEIGHT] =
            floats_at(SPACE_RESULT, region.first);
}

static void add_rescale(struct planner *planner)
{
    if (planner->scaler.space != SPACE_NONE)
        add_op(planner, OP_RESCALE, 1);
}

/* Those of one momentum lie together. */
static void add_running_statistics(struct planner *planner, struct region region)
{
    const struct model *model = planner->resolved->model;

    while (region.first < region.end) {
        const struct tensor *first = model->tensors;
        size_t end = region.end;

        while (first->offset != region.first)
            first++;
        for (int i = 0; i < model->tensor_count; i++) {
            if (model->tensors[i].offset > region.first &&
                model->tensors[i].momentum != first->momentum)
                end = MIN_OF(end, model->tensors[i].offset);
        }

        struct op *op = add_op(planner, OP_BLEND, end - region.first);
        op->momentum = first->momentum;
        op->scale = 1 / (float)planner->resolved->slots;
        op->operands[ROLE_MEAN] = floats_at(SPACE_STATE, region.first);
        op->operands[ROLE_BATCH_MEAN] = floats_at(SPACE_RESULT, region.first);
        region.first = end;
    }
}

/* The rest of the state never changes, so its average is the copy that it began as. */
static void add_average(struct planner *planner, const struct part *part)
{
    const struct region regions[] = {part->trained, part->running};

    for (size_t i = 0; planner->update->has_average && i < COUNT_OF(regions); i++) {
        struct op *op = add_op(planner, OP_BLEND, regions[i].end - regions[i].first);

        op->momentum = (float)(1 - planner->optimizer->average_decay);
        op->scale = 1;
        op->operands[ROLE_MEAN] =
            floats_at(SPACE_OPTIMIZER, planner->update->moment_floats + regions[i].first);
        op->operands[ROLE_BATCH_MEAN] = floats_at(SPACE_STATE, regions[i].first);
        op->operands[ROLE_PROGRESS] = progress_of(planner, part);
    }
}

static void plan_alone(struct planner *planner, const struct part *whole)
{
    add_overflow(planner, (struct region){0, whole->running.end});
    divide_by_class_weights(planner, add_on_pieces(planner, OP_ADVANCE, whole, whole->table),
                            planner->resolved->plan);
    add_move(planner, whole);
    add_running_statistics(planner, whole->running);
    add_average(planner, whole);
    add_rescale(planner);
    planner->update->after_slots[0].end = planner->update->op_count;
}

static struct part add_part(struct planner *planner, int task)
{
    const struct model *model = planner->resolved->tasks[MAX_OF(task, 0)].model;
    const struct region trained = trunk_region(model, TENSOR_TRAINED, task + 1);

    return (struct part){task, model, trained, trunk_region(model, TENSOR_RUNNING, task + 1),
                         add_table(planner, model, trained, ALL_GROUPS)};
}

static void add_accumulation(struct planner *planner, const struct update_task *task,
                             struct region region, bool clear)
{
    struct op *op = add_op(planner, OP_ACCUMULATE, region.end - region.first);

    op->scale = (float)task_schedule_loss_weight(&planner->resolved->task_schedule, task->weight);
    op->clear = clear;
    op->operands[ROLE_SCALER].space = SPACE_NONE;
    op->operands[ROLE_DWEIGHT] = floats_at(SPACE_RESULT, region.first);
    op->operands[ROLE_WEIGHT] = planner->gradient;
    op->operands[ROLE_WEIGHT].offset += region.first * sizeof(float);
    divide_by_class_weights(planner, op, task->plan);
}

/* The next task's slots will overwrite the result. Elsewhere than in the trunk and this head, it
 * holds nothing of meaning. */
static void plan_after_slots(struct planner *planner, const struct part *trunk,
                             const struct part *head)
{
    const struct update_task *task = &planner->resolved->tasks[head->task];
    const bool begins_step = head->task == 0 || planner->resolved->task_schedule.order != ORDER_ALL;
    struct op_range *range = &planner->update->after_slots[head->task];

    range->first = planner->update->op_count;
    add_overflow(planner, trunk->trained);
    add_overflow(planner, head->trained);
    add_overflow(planner, head->running);
    add_accumulation(planner, task, trunk->trained, begins_step);
    add_accumulation(planner, task, head->trained, true);
    add_running_statistics(planner, head->running);
    range->end = planner->update->op_count;
}

/* Every part is clipped by the norm of all that moves, which `moving` covers. */
static void plan_after_step(struct planner *planner, const struct part *trunk,
                            const struct part *heads, int head_count, struct table moving)
{
    struct op_range *range = &planner->update->after_step[heads[0].task];

    range->first = planner->update->op_count;
    for (int i = 0; i <= head_count; i++) {
        const struct part *part = i < head_count ? &heads[i] : trunk;

        add_on_pieces(planner, OP_ADVANCE, part, moving);
        add_move(planner, part);
        add_average(planner, part);
    }
    add_rescale(planner);
    range->end = planner->update->op_count;
}

static void plan_tasks(struct planner *planner, const struct part *whole)
{
    const struct update_run *resolved = planner->resolved;
    const struct part trunk = add_part(planner, NONE);
    struct part heads[MAX_TASKS] = {0};

    for (int task = 0; task < resolved->task_count; task++) {
        heads[task] = add_part(planner, task);
        plan_after_slots(planner, &trunk, &heads[task]);
        if (resolved->task_schedule.order != ORDER_ALL)
            plan_after_step(
                planner, &trunk, &heads[task], 1,
                add_table(planner, resolved->tasks[task].model, whole->trained, ALL_GROUPS));
    }
    if (resolved->task_schedule.order == ORDER_ALL)
        plan_after_step(planner, &trunk, heads, resolved->task_count, whole->table);
}

int update_plan(struct update *update, const struct optimizer *optimizer,
                const struct update_run *resolved, struct error *error)
{
    const struct model *model = resolved->model;
    struct planner planner = {.update = update,
                              .optimizer = optimizer,
                              .resolved = resolved,
                              .scaler.space =
                                  resolved->plan->scales_loss ? SPACE_SCALER : SPACE_NONE,
                              .gradient.space = SPACE_RESULT,
                              .error = error};
    struct part whole = {.task = NONE,
                         .model = model,
                         .trained = {0, model->trained_end},
                         .running = {model->trained_end, model->running_end}};

    *update = (struct update){0};
    if (groups_check(optimizer->config, model, error) < 0)
        return -1;

    whole.table = add_table(&planner, model, whole.trained, ALL_GROUPS);
    lay_out(&planner);
    (resolved->tasks ? plan_tasks : plan_alone)(&planner, &whole);
    reserve(update, update->piece_count * sizeof *update->pieces);
    return planner.failed ? -1 : 0;
}

void update_release(struct update *update)
{
    free(update->pieces);
    free(update->ops);
}
