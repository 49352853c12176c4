#include "train/sharded_step.h"

/* Where the ranks are in their way through a task's plan. */
struct pass {
    const struct engine *task;
    float *weights; /* this rank's ranges */
    struct op_range stages;
    bool training;
    int side;

    int round;
    struct span slots; /* this rank's in that round, numbered in the batch */
    int workers;       /* that compute them */
    size_t stage;
};

static void copy(const struct engine *engine, int stream, float *to, float *from, size_t count)
{
    if (count > 0)
        tree_sum(engine->backend, stream, 1, &(struct term){{0, 1}, from}, 1, 0, count, to);
}

static void gather(const struct engine *engine, float *weights, size_t bucket, float *whole)
{
    const size_t *cuts = sharding_cuts(&engine->sharding, bucket);
    const struct held_range own = engine->sharding.ranges[bucket];

    copy(engine, STREAM_MAIN, whole + (own.first - cuts[0]), weights + own.local, own.count);
    exchange_gather(engine->exchange, cuts, whole);
}

static void gather_for(const struct pass *pass, size_t stage)
{
    const struct engine *task = pass->task;
    const struct stays *stays = &task->residency.weights;

    if (stage == pass->stages.end || (pass->round > 0 && task->layout.shard == SHARD_OPTIMIZER))
        return;
    for (const struct stay *stay = stays->list; stay < stays->list + stays->count; stay++) {
        if (stay->first == stage)
            gather(task, pass->weights, stay->bucket, task->gathered + stay->place);
    }
}

static void scatter(const struct pass *pass, const struct stay *stay)
{
    const struct engine *task = pass->task;
    const bool is_loss = stay->bucket == task->sharding.bucket_count;

    for (int i = 0; i < span_size(pass->slots); i++)
        task->terms[i] = (struct term){{pass->slots.first + i, pass->slots.first + i + 1},
                                       task->workers[i].vectors[0] + stay->place};
    exchange_scatter(task->exchange, pass->round, task->terms, span_size(pass->slots),
                     is_loss ? task->loss_cuts : sharding_cuts(&task->sharding, stay->bucket),
                     task->sums,
                     is_loss ? task->loss_offset : task->sharding.ranges[stay->bucket].local);
}

/* The results that were final before that stage. */
static void scatter_before(const struct pass *pass, size_t stage)
{
    const struct stays *stays = &pass->task->residency.results;

    for (size_t i = 0; pass->training && i < stays->count; i++) {
        if (stays->list[i].last + 1 == stage)
            scatter(pass, &stays->list[i]);
    }
}

static void communicate(void *context, int unused)
{
    const struct pass *pass = context;

    (void)unused;
    gather_for(pass, pass->stage + 1);
    scatter_before(pass, pass->stage);
}

static void clear_blanks(const struct pass *pass, int worker)
{
    const struct engine *task = pass->task;
    const struct residency *residency = &task->residency;

    for (size_t i = 0; i < residency->blank_count; i++) {
        const struct blank blank = residency->blanks[i];

        for (size_t done = 0; blank.stage == pass->stage && done < blank.floats;
             done += ZERO_FLOATS)
            copy(task, STREAM_WORKERS + worker,
                 task->workers[worker].vectors[0] + blank.place + done, task->zeros,
                 MIN_OF(blank.floats - done, ZERO_FLOATS));
    }
}

static void compute(void *context, int worker)
{
    const struct pass *pass = context;
    const struct engine *task = pass->task;
    const struct backend_type *type = task->backend->type;
    const size_t *starts = task->residency.starts + pass->stage;
    const int place = pass->round * task->layout.round_workers + worker;
    struct bindings bindings =
        engine_bind(task, worker, task->layout.tree_range.first + place, pass->side);

    bindings.training = pass->training;
    bindings.first_sample = (pass->slots.first + worker) * task->resolved->plan_options.micro_batch;
    if (pass->training)
        clear_blanks(pass, worker);
    type->run(task->program, STREAM_WORKERS + worker, starts[0], starts[1], &bindings);
    type->record_event(task->backend, STREAM_WORKERS + worker, engine_event(task, worker, 0));
}

static void run_round(struct pass *pass)
{
    struct backend *backend = pass->task->backend;

    gather_for(pass, pass->stages.first);
    for (pass->stage = pass->stages.first; pass->stage < pass->stages.end; pass->stage++) {
        if (pass->workers > 0 && backend->type->overlap) {
            backend->type->overlap(backend, pass->workers, compute, communicate, pass);
        } else {
            if (pass->workers > 0)
                backend->type->each_worker(backend, pass->workers, compute, pass);
            communicate(pass, 0);
        }
        for (int worker = 0; worker < pass->workers; worker++)
            backend->type->await(backend, STREAM_MAIN, engine_event(pass->task, worker, 0));
    }
    scatter_before(pass, pass->stages.end);
}

static void train(const struct engine *task, int side, bool computes)
{
    const struct op_range ops = {0, task->resolved->plan->step_count};
    struct pass pass = {task, task->state, residency_stages(&task->residency, ops), true, side};

    for (; pass.round < exchange_rounds(&task->layout.exchange); pass.round++) {
        pass.slots = exchange_round_slots(&task->layout.exchange, pass.round);
        pass.workers = computes ? span_size(pass.slots) : 0;
        run_round(&pass);
    }
    exchange_gather(task->exchange, task->loss_cuts, task->total + task->loss_offset);
}

void sharded_step_train(const struct engine *task, int side)
{
    train(task, side, true);
}

void sharded_step_exchange(const struct engine *task)
{
    train(task, 0, false);
}

void sharded_step_evaluate(const struct engine *task, int slots, int rounds)
{
    const int each = task->layout.round_workers;
    struct pass pass = {task, task->validated,
                        residency_stages(&task->residency, task->resolved->plan->evaluation)};

    for (; pass.round < rounds; pass.round++) {
        const int done = pass.round * each;

        pass.workers = MIN_OF(MAX_OF(slots - done, 0), each);
        pass.slots.first = task->layout.slots.first + done;
        pass.slots.end = pass.slots.first + pass.workers;
        run_round(&pass);
    }
}

void sharded_step_renew(const struct engine *engine)
{
    for (size_t bucket = 0; engine->layout.keeps_whole && bucket < engine->sharding.bucket_count;
         bucket++)
        gather(engine, engine->state, bucket,
               engine->gathered + *sharding_cuts(&engine->sharding, bucket));
}
