#include "train/step.h"

struct turn {
    struct engine *engine;
    int side;
};

/* Sums the top of a worker's stack for as long as the tree allows. Returns the new depth. */
static int fold(struct engine *engine, int index, struct span *stack, int depth)
{
    const struct layout *layout = &engine->layout;
    struct term terms[TREE_MOST_SPANS];

    for (int i = 0; i < depth; i++)
        terms[i] = (struct term){stack[i], engine->workers[index].vectors[i]};

    const int top = tree_fold(layout->tree_slots, stack, depth) - 1;
    tree_sum(engine->backend, LANE_WORKERS + index, layout->tree_slots, terms + top, depth - top, 0,
             layout->result_floats, terms[top].values);
    return top + 1;
}

/* A worker does its slots in turn. In the last, it marks each bucket as it becomes final. */
static void run_slots(void *context, int index)
{
    const struct turn *turn = context;
    struct engine *engine = turn->engine;
    const struct backend_type *type = engine->backend->type;
    const struct worker *worker = &engine->workers[index];
    const int lane = LANE_WORKERS + index;
    struct span stack[TREE_MOST_SPANS];

    for (int slot = worker->range.first, depth = 0; slot < worker->range.end; slot++) {
        struct bindings bindings = engine_bind(engine, index, slot, turn->side);
        const bool last = slot + 1 == worker->range.end;
        size_t done = 0;

        bindings.training = true;
        bindings.spaces[SPACE_RESULT] = worker->vectors[depth];
        for (int stage = 0; stage < engine->stage_count; stage++) {
            type->run(engine->program, lane, done, engine->stages[stage].ready_after, &bindings);
            done = engine->stages[stage].ready_after;
            if (last)
                type->set_mark(engine->backend, lane, engine_mark(engine, index, stage));
        }

        stack[depth++] = (struct span){slot, slot + 1};
        if (!last)
            depth = fold(engine, index, stack, depth);
    }
}

static void queue_step(void *context, int side)
{
    struct engine *engine = context;
    struct backend *backend = engine->backend;
    const int workers = engine->layout.workers;
    const struct bindings totals = {
        .spaces[SPACE_STATE] = engine->state,
        .spaces[SPACE_RESULT] = engine->total,
        .spaces[SPACE_OPTIMIZER] = engine->optimizer,
        .spaces[SPACE_CONTROLS] = engine->controls[side],
        .spaces[SPACE_SCALER] = engine->scaler,
        .training = true,
    };

    if (workers > 0) {
        backend->type->refresh(engine->program, engine->state);
        backend->type->each_worker(backend, workers, run_slots, &(struct turn){engine, side});
    }

    for (int stage = 0; stage < engine->stage_count; stage++) {
        for (int worker = 0; worker < workers; worker++)
            backend->type->await(backend, LANE_MAIN, engine_mark(engine, worker, stage));
        exchange_bucket(engine->exchange, engine->terms, engine->term_count,
                        engine->stages[stage].bucket, engine->total);
    }

    backend->type->run(engine->update, LANE_MAIN, 0, engine->update->op_count, &totals);
}

void step_submit(struct engine *engine, const struct batch *batch, struct step_controls controls)
{
    struct backend *backend = engine->backend;
    const struct backend_type *type = backend->type;
    const int side = (int)(engine->submitted++ % SIDES);
    struct mailbox *mailbox = &engine->mailboxes[side];

    mailbox->controls = controls;
    type->copy_in(backend, LANE_UPLOAD, engine->controls[side], &mailbox->controls,
                  sizeof controls);
    if (engine->layout.workers > 0)
        type->copy_in(backend, LANE_UPLOAD, engine->batches[side], batch->buffer,
                      engine->layout.batch.bytes);
    type->set_mark(backend, LANE_UPLOAD, MARK_UPLOADED + side);

    type->await(backend, LANE_MAIN, MARK_UPLOADED + side);
    type->replay(backend, queue_step, engine, side);
    type->copy_out(backend, LANE_MAIN, &mailbox->loss,
                   engine->total + engine->recipe->model->running_end, sizeof mailbox->loss);
    type->set_mark(backend, LANE_MAIN, MARK_DONE + side);
}

int step_collect(struct engine *engine, struct mailbox *outcome, struct error *error)
{
    const int side = (int)(engine->collected++ % SIDES);

    if (engine->backend->type->wait(engine->backend, MARK_DONE + side, error) < 0)
        return -1;

    *outcome = engine->mailboxes[side];
    return 0;
}
