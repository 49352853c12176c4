#include "train/step.h"

#include "backend/optimizer_rule.h"
#include "train/optimizer/sharded_update.h"
#include "train/sharded_step.h"

#include <stdio.h>

struct turn {
    struct engine *engine; /* of a task */
    int side;
};

/* Sums the top of a worker's stack for as long as the tree allows. Returns the new depth. */
static int fold(struct engine *engine, int index, struct span *stack, int depth)
{
    const struct layout *layout = &engine->layout;
    struct term terms[TREE_MAX_SPANS];

    for (int i = 0; i < depth; i++)
        terms[i] = (struct term){stack[i], engine->workers[index].vectors[i]};

    const int top = tree_fold(layout->tree_slots, stack, depth) - 1;
    tree_sum(engine->backend, STREAM_WORKERS + index, layout->tree_slots, terms + top, depth - top,
             0, layout->result_floats, terms[top].values);
    return top + 1;
}

/* A worker does its slots in turn. In the last, it records an event as each bucket becomes final.
 */
static void run_slots(void *context, int index)
{
    const struct turn *turn = context;
    struct engine *engine = turn->engine;
    const struct backend_type *type = engine->backend->type;
    const struct worker *worker = &engine->workers[index];
    const int stream = STREAM_WORKERS + index;
    struct span stack[TREE_MAX_SPANS];

    for (int slot = worker->range.first, depth = 0; slot < worker->range.end; slot++) {
        struct bindings bindings = engine_bind(engine, index, slot, turn->side);
        const bool last = slot + 1 == worker->range.end;
        size_t done = 0;

        bindings.training = true;
        bindings.spaces[SPACE_RESULT] = worker->vectors[depth];
        for (int stage = 0; stage < engine->stage_count; stage++) {
            type->run(engine->program, stream, done, engine->stages[stage].ready_after, &bindings);
            done = engine->stages[stage].ready_after;
            if (last)
                type->record_event(engine->backend, stream, engine_event(engine, index, stage));
        }

        stack[depth++] = (struct span){slot, slot + 1};
        if (!last)
            depth = fold(engine, index, stack, depth);
    }
}

void step_exchange(const struct engine *task)
{
    if (task->layout.shard != SHARD_NONE) {
        sharded_step_exchange(task);
        return;
    }
    if (task->shm_exchange)
        shared_memory_barrier(task->shared_memory);

    for (int stage = 0; stage < task->stage_count; stage++) {
        const struct bucket bucket = task->stages[stage].bucket;

        for (int worker = 0; worker < task->layout.workers; worker++)
            task->backend->type->await(task->backend, STREAM_MAIN,
                                       engine_event(task, worker, stage));
        if (task->shm_exchange)
            shm_exchange_sum(task->shm_exchange, bucket);
        else
            exchange_bucket(task->exchange, task->terms, task->term_count, bucket, task->total);
    }

    if (task->shm_exchange)
        shared_memory_barrier(task->shared_memory);
}

static void queue_exchange(void *turn, int unused)
{
    (void)unused;
    step_exchange(((const struct turn *)turn)->engine);
}

void step_update(const struct engine *engine, struct op_range range, int side)
{
    const struct bindings totals = {
        .spaces[SPACE_STATE] = engine->state,
        .spaces[SPACE_RESULT] = engine->total,
        .spaces[SPACE_OPTIMIZER] = engine->optimizer,
        .spaces[SPACE_CONTROLS] = engine->controls[side],
        .spaces[SPACE_SCALER] = engine->scaler,
        .training = true,
    };
    struct backend *backend = engine->backend;

    for (size_t i = range.first; i < range.end; i++) {
        struct operand where;
        const size_t shared = sharded_update_shared(&engine->own_update.ops[i], &where);

        backend->type->run(engine->update, STREAM_MAIN, i, i + 1, &totals);
        if (shared > 0 && backend->options.cluster->size > 1)
            backend->type->all_reduce(backend, (float *)(engine->optimizer + where.offset), shared);
    }
}

static void queue_slots(struct turn turn)
{
    const struct engine *task = turn.engine;
    struct backend *backend = task->backend;
    const int workers = task->layout.workers;

    if (workers > 0)
        backend->type->refresh(task->program, task->state);
    if (workers > 0 && backend->type->overlap && !task->shm_exchange) {
        backend->type->overlap(backend, workers, run_slots, queue_exchange, &turn);
    } else {
        if (workers > 0)
            backend->type->each_worker(backend, workers, run_slots, &turn);
        step_exchange(task);
    }
}

/* These two are replayed, with an index of SIDES times the task, plus the side. */
static void queue_task(void *context, int index)
{
    const struct engine *engine = context;
    const struct turn turn = {engine_task(context, index / SIDES), index % SIDES};

    if (engine->layout.shard == SHARD_NONE)
        queue_slots(turn);
    else
        sharded_step_train(turn.engine, turn.side);

    if (engine->before_update)
        engine->before_update(engine->borrower);
    step_update(engine, engine->own_update.after_slots[index / SIDES], turn.side);
}

static void queue_end(void *context, int index)
{
    const struct engine *engine = context;

    step_update(engine, engine->own_update.after_step[index / SIDES], index % SIDES);
}

void step_submit(struct engine *engine, const struct batch *batches, struct step_controls controls)
{
    struct backend *backend = engine->backend;
    const struct backend_type *type = backend->type;
    const struct task_range range =
        task_schedule_at(&engine->resolved->task_schedule, controls.step);
    const int side = (int)(engine->submitted++ % SIDES);
    struct mailbox *mailbox = &engine->mailboxes[side];

    mailbox->controls = controls;
    type->copy_in(backend, STREAM_UPLOAD, engine->controls[side], &mailbox->controls,
                  sizeof controls);
    for (int i = range.first; i < range.end && engine->layout.workers > 0; i++) {
        const struct engine *task = engine_task(engine, i);

        type->copy_in(backend, STREAM_UPLOAD, task->batches[side], batches[i].buffer,
                      task->layout.batch.bytes);
    }
    type->record_event(backend, STREAM_UPLOAD, DEVICE_EVENT_UPLOADED + side);

    type->await(backend, STREAM_MAIN, DEVICE_EVENT_UPLOADED + side);
    for (int i = range.first; i < range.end; i++) {
        type->replay(backend, queue_task, engine, i * SIDES + side);
        type->copy_out(backend, STREAM_MAIN, mailbox->losses[i],
                       engine->total + engine->loss_offset, sizeof mailbox->losses[i]);
    }
    if (engine->tasks)
        type->replay(backend, queue_end, engine, range.first * SIDES + side);
    sharded_step_renew(engine);
    type->record_event(backend, STREAM_MAIN, DEVICE_EVENT_DONE + side);
}

/* Without tasks, OP_ADVANCE has divided it already. */
static float task_loss(const struct resolved_run *task, const float sums[2])
{
    return task->task && task->plan->sums_weights ? sums[0] * unscaling_of(NULL, sums) : sums[0];
}

int step_collect(struct engine *engine, struct step_outcome *outcome, struct error *error)
{
    const struct resolved_run *resolved = engine->resolved;
    const int side = (int)(engine->collected++ % SIDES);
    const struct mailbox *mailbox = &engine->mailboxes[side];

    if (engine->backend->type->wait(engine->backend, DEVICE_EVENT_DONE + side, error) < 0)
        return -1;

    const struct task_range range =
        task_schedule_at(&resolved->task_schedule, mailbox->controls.step);
    outcome->step = mailbox->controls.step;
    outcome->loss = 0;
    outcome->count = 0;
    outcome->is_empty = sample_has_tokens(&resolved_task(resolved, range.first)->model->form) &&
                        mailbox->losses[range.first][1] == 0;
    for (int i = range.first; i < range.end; i++) {
        const struct resolved_run *task = resolved_task(resolved, i);
        struct metric *column = &outcome->losses[outcome->count];

        column->value = task_loss(task, mailbox->losses[i]);
        outcome->loss +=
            task_schedule_loss_weight(&resolved->task_schedule, task->weight) * column->value;
        if (task->task) {
            snprintf(column->name, sizeof column->name, "%s.loss", task->task);
            outcome->count++;
        }
    }
    return 0;
}
