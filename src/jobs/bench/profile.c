#include "jobs/bench/profile.h"

#include "base/clock.h"
#include "train/step.h"

#include <math.h>
#include <stdio.h>

enum {
    TRIES = 3
};

struct probe {
    struct engine *engine;
    struct engine *task;
    size_t op;
    int result;
    struct error *error;
};

static void run_op_on(void *context, int worker)
{
    const struct probe *probe = context;
    struct backend *backend = probe->task->backend;
    const struct worker *first = &probe->task->workers[worker];
    struct bindings bindings = engine_bind(probe->task, worker, first->range.first, 0);

    /* The others are there so that it has the threads that it has in a step. */
    if (worker > 0)
        return;

    bindings.training = true;
    bindings.spaces[SPACE_RESULT] = first->vectors[0];
    backend->type->run(probe->task->program, STREAM_WORKERS + worker, probe->op, probe->op + 1,
                       &bindings);
    backend->type->record_event(backend, STREAM_WORKERS + worker,
                                engine_event(probe->task, worker, 0));
}

static void run_op(struct probe *probe)
{
    struct backend *backend = probe->task->backend;

    backend->type->each_worker(backend, backend->on_host ? probe->task->layout.workers : 1,
                               run_op_on, probe);
    backend->type->await(backend, STREAM_MAIN, engine_event(probe->task, 0, 0));
}

static void run_refresh(struct probe *probe)
{
    probe->task->backend->type->refresh(probe->task->program, probe->task->state);
}

static void run_exchange(struct probe *probe)
{
    step_exchange(probe->task);
}

static void run_update(struct probe *probe)
{
    const ptrdiff_t task = probe->engine->tasks ? probe->task - probe->engine->tasks : 0;

    step_update(probe->engine, probe->engine->own_update.after_slots[task], 0);
    step_update(probe->engine, probe->engine->own_update.after_step[task], 0);
}

static void time_part(struct probe *probe, void (*run)(struct probe *), const char *label,
                      double *least)
{
    struct backend *backend = probe->engine->backend;
    const double began = clock_seconds();

    backend_label(backend, label);
    run(probe);
    if (probe->result == 0)
        probe->result = backend_finish(backend, probe->error);
    backend_label(backend, NULL);

    const double seconds = clock_seconds() - began;
    *least = *least > 0 ? fmin(*least, seconds) : seconds;
}

int profile_task(struct profile *profile, struct engine *engine, int task, struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    const struct plan *plan = resolved_task(engine->resolved, task)->plan;
    struct probe probe = {engine, engine_task(engine, task), .error = error};

    *profile = (struct profile){.ops = memory_allocate(plan->step_count, sizeof(double), error)};
    if (cluster_agree(cluster, profile->ops ? 0 : -1, error) < 0 || !profile->ops)
        return -1;

    for (int try = 0; try < TRIES && engine->layout.workers > 0; try++) {
        time_part(&probe, run_refresh, "weights", &profile->refresh);
        for (probe.op = 0; probe.op < plan->step_count; probe.op++) {
            const struct op *op = &plan->ops[probe.op];
            char label[2 * NAME_BYTES];

            snprintf(label, sizeof label, "%s: %s", op->layer, op_name(op->kind));
            time_part(&probe, run_op, label, &profile->ops[probe.op]);
        }
    }

    /* The exchange awaits these, and the last to set them was a recording. */
    for (int worker = 0; worker < engine->layout.workers; worker++) {
        for (int stage = 0; stage < probe.task->stage_count; stage++)
            engine->backend->type->record_event(engine->backend, STREAM_MAIN,
                                                engine_event(probe.task, worker, stage));
    }

    for (int try = 0; try < TRIES; try++) {
        if (cluster_agree(cluster, probe.result, error) < 0)
            return -1;
        time_part(&probe, run_exchange, "exchange", &profile->exchange);
        time_part(&probe, run_update, "update", &profile->update);
    }
    return cluster_agree(cluster, probe.result, error);
}
