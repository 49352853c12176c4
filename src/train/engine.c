#include "train/engine.h"

#include "base/log.h"
#include "base/text.h"
#include "data/load/balance.h"
#include "train/optimizer/sharded_update.h"

#include <stdlib.h>
#include <string.h>

/* Device memory that lasts as long as the engine. After a failure, `*failed` stays true. */
static void *take(struct engine *engine, size_t bytes, bool *failed, struct error *error)
{
    struct backend *backend = engine->backend;
    void *memory = NULL;

    if (!*failed && memory_reserve(&engine->allocations, &engine->allocation_capacity,
                                   engine->allocation_count + 1, sizeof memory, error) == 0)
        memory = backend->type->allocate(backend, MAX_OF(bytes, 1), error);

    *failed = !memory;
    if (memory)
        engine->allocations[engine->allocation_count++] = memory;
    return memory;
}

/* The next of the result vectors, of which `*taken` have been. */
static float *take_vector(struct engine *engine, size_t *taken, bool *failed, struct error *error)
{
    const size_t bytes = layout_vector_bytes(&engine->layout);

    if (!engine->shared_memory)
        return take(engine, bytes, failed, error);

    char *block = shared_memory_block(engine->shared_memory, engine->layout.exchange.cluster->rank);
    return (float *)(block + (*taken)++ * bytes);
}

static bool is_sharded(const struct engine *engine)
{
    return engine->layout.shard != SHARD_NONE;
}

static void allocate_windows(struct engine *engine, bool *failed, struct error *error)
{
    const struct layout *layout = &engine->layout;

    engine->gathered = take(engine, layout->gathered_floats * sizeof(float), failed, error);
    engine->zeros = take(engine, ZERO_FLOATS * sizeof(float), failed, error);
    for (size_t i = 0; i < layout_vectors(layout); i++)
        engine->sums[i] =
            i == 0 ? engine->total : take(engine, layout_vector_bytes(layout), failed, error);
    for (int index = 0; index < layout->workers; index++)
        engine->workers[index].vectors[0] =
            take(engine, layout->window_floats * sizeof(float), failed, error);
}

static int allocate(struct engine *engine, struct error *error)
{
    const struct layout *layout = &engine->layout;
    size_t taken = 0;
    bool failed = false;

    engine->state = take(engine, engine->state_floats * sizeof(float), &failed, error);
    engine->optimizer = take(engine, engine->own_update.bytes, &failed, error);
    engine->total = take_vector(engine, &taken, &failed, error);
    engine->scaler = take(engine, sizeof *engine->scaler, &failed, error);
    for (int side = 0; side < SIDES; side++)
        engine->controls[side] = take(engine, sizeof(struct step_controls), &failed, error);

    for (int index = 0; index < layout->workers; index++) {
        struct worker *worker = &engine->workers[index];
        const int vectors = is_sharded(engine) ? 0 : layout_worker_vectors(layout, index);

        worker->range = span_share(layout->tree_range, layout->workers, index);
        worker->scratch = take(engine, layout->scratch_bytes, &failed, error);
        for (int i = 0; i < vectors; i++)
            worker->vectors[i] =
                index + i == 0 ? engine->total : take_vector(engine, &taken, &failed, error);
    }
    if (is_sharded(engine))
        allocate_windows(engine, &failed, error);
    return failed ? -1 : 0;
}

/* A worker's last slot is left on its stack as it is, so that each bucket of it can be summed as
 * soon as it is final. */
static void list_terms(struct engine *engine)
{
    for (int index = 0; index < engine->layout.workers; index++) {
        const struct worker *worker = &engine->workers[index];
        const int last = worker->range.end - 1;
        struct span stack[TREE_MAX_SPANS];
        int depth =
            tree_cover(engine->layout.tree_slots, (struct span){worker->range.first, last}, stack);

        stack[depth++] = (struct span){last, last + 1};
        for (int i = 0; i < depth; i++)
            engine->terms[engine->term_count++] = (struct term){stack[i], worker->vectors[i]};
    }
}

static bool touches(struct operand operand, struct bucket bucket)
{
    int64_t ends[2] = {0, 0};

    for (int axis = 0; axis < operand.view->shape.rank; axis++) {
        const int64_t reach = operand.view->strides[axis] * (operand.view->shape.extents[axis] - 1);

        ends[reach > 0] += reach;
    }

    const size_t start = operand.offset / sizeof(float);
    return start + (size_t)ends[0] < bucket.offset + bucket.count &&
           bucket.offset <= start + (size_t)ends[1];
}

static size_t last_user(const struct plan *plan, struct bucket bucket)
{
    for (size_t end = plan->step_count; end > 0; end--) {
        const struct operand *operands = plan->ops[end - 1].operands;

        for (int role = 0; role < ROLE_COUNT; role++) {
            if (operands[role].space == SPACE_RESULT && touches(operands[role], bucket))
                return end;
        }
    }
    return 0;
}

/* The backward pass fills the vector from its end. The short bucket is the last, whose exchange
 * nothing can hide. A bucket that holds only other tasks' heads is left out. */
static int list_stages(struct engine *task, struct error *error)
{
    const size_t largest = task->layout.exchange.largest_bucket;
    size_t end = task->layout.result_floats;
    size_t ready_after = 0;

    task->stages = memory_allocate(DIVIDE_UP(end, largest), sizeof(struct stage), error);
    if (!task->stages)
        return -1;

    while (end > 0) {
        const size_t count = MIN_OF(largest, end);
        const struct bucket bucket = {end - count, count};
        const size_t written = last_user(task->resolved->plan, bucket);

        ready_after = MAX_OF(ready_after, written);
        if (written > 0 || task->stage_count == 0)
            task->stages[task->stage_count++] = (struct stage){bucket, ready_after};
        end -= count;
    }
    task->stages[task->stage_count - 1].ready_after = task->resolved->plan->step_count;
    return 0;
}

static int upload_class_weights(const struct engine *task, struct error *error)
{
    const double *given = balance_class_weights(task->resolved->data);
    const size_t classes = (size_t)task->resolved->model->form.outputs;

    if (!given)
        return 0;

    float *weights = memory_allocate(classes, sizeof *weights, error);
    if (!weights)
        return -1;
    for (size_t i = 0; i < classes; i++)
        weights[i] = (float)given[i];

    const int result =
        backend_upload(task->backend, task->class_weights, weights, classes * sizeof(float), error);
    free(weights);
    return result;
}

static int prepare_task(struct engine *engine, struct engine *task, struct error *error)
{
    const struct resolved_run *resolved = task->resolved;
    const size_t output_bytes =
        (size_t)span_size(task->layout.slots) * resolved->plan->output_bytes;
    bool failed = false;

    task->layout.batch = layout_batch(&task->layout, resolved);
    task->class_weights =
        take(engine, (size_t)resolved->model->form.outputs * sizeof(float), &failed, error);
    task->outputs = take(engine, output_bytes, &failed, error);
    for (int side = 0; side < SIDES; side++)
        task->batches[side] = take(engine, task->layout.batch.bytes, &failed, error);

    if (failed || upload_class_weights(task, error) < 0)
        return -1;
    if (!is_sharded(task))
        return list_stages(task, error);

    task->stage_count = 1; /* for engine_event() */
    return residency_plan(&task->residency, resolved->plan, engine->resolved->model,
                          &engine->sharding, error);
}

static int prepare_tasks(struct engine *engine, struct error *error)
{
    const struct resolved_run *resolved = engine->resolved;

    if (resolved->tasks) {
        struct engine *tasks = memory_allocate((size_t)resolved->task_count, sizeof *tasks, error);

        if (!tasks)
            return -1;
        for (int i = 0; i < resolved->task_count; i++) {
            tasks[i] = *engine;
            tasks[i].resolved = &resolved->tasks[i];
            tasks[i].allocations = NULL;
        }
        engine->tasks = tasks;
    }

    for (int i = 0; i < resolved->task_count; i++) {
        if (prepare_task(engine, engine_task(engine, i), error) < 0)
            return -1;
    }
    return 0;
}

static float *validated_state(const struct engine *engine)
{
    const struct update *update = &engine->own_update;

    return update->has_average ? (float *)engine->optimizer + update->moment_floats : engine->state;
}

static int prepare_update(struct engine *engine, struct error *error)
{
    struct backend *backend = engine->backend;
    const struct update *update = &engine->own_update;
    const struct program_options options = {update->ops, update->op_count, 0, NULL};

    engine->validated = validated_state(engine);
    if (engine->resolved->plan_options.forward_only)
        return 0;

    if (backend_upload(backend, engine->optimizer + update->pieces_offset, update->pieces,
                       update->piece_count * sizeof(struct op_piece), error) < 0)
        return -1;
    engine->update = backend->type->compile(backend, &options, error);
    return engine->update ? 0 : -1;
}

static int find_ranges(struct engine *engine, struct error *error)
{
    const struct resolved_run *resolved = engine->resolved;
    struct sharding *sharding = &engine->sharding;

    if (engine->layout.bytes == LAYOUT_UNKNOWN)
        return error_failure(error, "the host has too little memory to plan the sharding");
    if (sharding_plan(sharding, engine->layout.shard, resolved->model,
                      engine->backend->options.cluster, error) < 0)
        return -1;

    engine->state_floats = engine->layout.state_floats;
    engine->loss_offset = sharding_local(sharding, resolved->model->running_end);
    if (!is_sharded(engine)) {
        engine->own_update = resolved->update;
        return 0;
    }

    engine->loss_cuts = memory_allocate((size_t)sharding->parts + 1, sizeof(size_t), error);
    if (!engine->loss_cuts)
        return -1;
    for (int part = 1; part <= sharding->parts; part++)
        engine->loss_cuts[part] = LOSS_FLOATS;
    return sharded_update_plan(&engine->own_update, &resolved->update, resolved->model, sharding,
                               error);
}

static int prepare(struct engine *engine, struct error *error)
{
    struct backend *backend = engine->backend;
    const size_t workers = (size_t)engine->layout.workers;

    engine->workers = memory_allocate(workers, sizeof(struct worker), error);
    engine->terms = memory_allocate(workers * TREE_MAX_SPANS, sizeof(struct term), error);
    if (!engine->workers || !engine->terms || find_ranges(engine, error) < 0 ||
        allocate(engine, error) < 0 || prepare_update(engine, error) < 0)
        return -1;

    if (!is_sharded(engine))
        list_terms(engine);
    engine->mailboxes =
        backend->type->allocate_host(backend, SIDES * sizeof(struct mailbox), error);
    return engine->mailboxes ? 0 : -1;
}

/* Collective. */
static struct shared_memory *share_vectors(const struct resolved_run *resolved,
                                           const struct layout *layout,
                                           const struct backend *backend)
{
    if (!backend->on_host || layout->shard != SHARD_NONE || layout->exchange.cluster->size == 1 ||
        !layout->exchange.exact || resolved->plan_options.forward_only ||
        !config_flag(resolved->config, "run.share_memory"))
        return NULL;
    return shared_memory_create(backend->options.cluster,
                                layout_vectors(layout) * layout_vector_bytes(layout));
}

/* Collective. */
static int connect_ranks(struct engine *engine, struct error *error)
{
    if (engine->shared_memory)
        engine->shm_exchange =
            shm_exchange_create(engine->backend, engine->shared_memory, engine->resolved->slots,
                                engine->terms, engine->term_count, error);
    else
        engine->exchange = exchange_create(engine->backend, &engine->layout.exchange, error);
    return engine->shm_exchange || engine->exchange ? prepare_tasks(engine, error) : -1;
}

static int note_plans(struct engine *engine, const struct program *program, struct error *error)
{
    const char *line = engine->backend->type->plans(program);
    char *before = engine->plans;

    if (!line)
        return 0;
    engine->plans = text_format(error, "%s%s%s", before ? before : "", before ? "\n" : "", line);
    free(before);
    return engine->plans ? 0 : -1;
}

static int compile(struct engine *engine, const char *plans, struct error *error)
{
    char *lines = plans ? text_format(error, "%s", plans) : NULL;
    char *rest = lines;
    int result = plans && !lines ? -1 : 0;

    for (int i = 0; result == 0 && engine->layout.workers > 0 && i < engine->resolved->task_count;
         i++) {
        struct engine *task = engine_task(engine, i);
        const struct plan *plan = task->resolved->plan;
        const struct program_options options = {is_sharded(task) ? task->residency.ops : plan->ops,
                                                plan->op_count, task->layout.workers,
                                                engine->tasks ? strsep(&rest, "\n") : plans};

        task->program = task->backend->type->compile(task->backend, &options, error);
        result = task->program ? note_plans(engine, task->program, error) : -1;
    }
    free(lines);
    return result;
}

/* Collective, with one outcome. Every rank makes the choices that rank 0 has made. */
static int compile_on_all_ranks(struct engine *engine, const char *plans, struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    const bool leader = cluster->rank == 0;

    if (cluster_agree(cluster, leader ? compile(engine, plans, error) : 0, error) < 0)
        return -1;

    char *chosen = leader ? engine->plans : NULL;
    int result = cluster_share_text(cluster, &chosen, error);
    if (result == 0)
        result = cluster_agree(cluster, leader ? 0 : compile(engine, chosen, error), error);

    /* A rank whose device or libraries differ from rank 0's has had to choose for itself. */
    if (result == 0 &&
        cluster_any(cluster, engine->plans && chosen && strcmp(engine->plans, chosen) != 0))
        log_warning("some ranks cannot use rank 0's plans, so the bits may depend on which rank "
                    "computes what; give all ranks the same GPUs and libraries");

    if (!leader)
        free(chosen);
    return result;
}

struct engine *engine_create(const struct resolved_run *resolved, const struct layout *layout,
                             struct backend *backend, const char *plans, struct error *error)
{
    const struct cluster *cluster = backend->options.cluster;
    struct shared_memory *shared_memory = share_vectors(resolved, layout, backend);
    struct engine *engine = memory_allocate(1, sizeof *engine, error);

    if (engine)
        *engine = (struct engine){backend, resolved, *layout, .shared_memory = shared_memory};
    else
        shared_memory_destroy(shared_memory);

    if (cluster_agree(cluster, engine ? prepare(engine, error) : -1, error) < 0 || !engine ||
        cluster_agree(cluster, connect_ranks(engine, error), error) < 0 ||
        compile_on_all_ranks(engine, plans, error) < 0) {
        engine_destroy(engine);
        return NULL;
    }
    return engine;
}

void engine_destroy(struct engine *engine)
{
    if (!engine)
        return;

    struct backend *backend = engine->backend;
    exchange_destroy(engine->exchange);
    free(engine->shm_exchange);
    shared_memory_destroy(engine->shared_memory);
    for (size_t i = 0; i < engine->allocation_count; i++)
        backend->type->release(backend, engine->allocations[i]);
    backend->type->release_host(backend, engine->mailboxes);
    for (int i = 0; i < (engine->tasks ? engine->resolved->task_count : 1); i++) {
        struct engine *task = engine_task(engine, i);

        if (task->program)
            backend->type->discard(task->program);
        free(task->stages);
        residency_release(&task->residency);
    }
    if (engine->update)
        backend->type->discard(engine->update);

    if (is_sharded(engine))
        update_release(&engine->own_update);
    sharding_release(&engine->sharding);
    free(engine->loss_cuts);
    free(engine->allocations);
    free(engine->terms);
    free(engine->tasks);
    free(engine->plans);
    free(engine->workers);
    free(engine);
}

static void *trade(struct engine *engine, void *own, float **other)
{
    void *taken = *other;

    for (size_t i = 0; i < engine->allocation_count; i++) {
        if (engine->allocations[i] == own)
            engine->allocations[i] = taken;
    }
    *other = own;
    return taken;
}

void engine_trade_memory(struct engine *engine, float **state, float **optimizer)
{
    const struct update *update = &engine->own_update;

    memcpy((char *)*optimizer + update->pieces_offset, engine->optimizer + update->pieces_offset,
           update->bytes - update->pieces_offset);
    engine->state = trade(engine, engine->state, state);
    engine->optimizer = trade(engine, engine->optimizer, optimizer);
    engine->validated = validated_state(engine);

    for (int i = 0; engine->tasks && i < engine->resolved->task_count; i++) {
        engine->tasks[i].state = engine->state;
        engine->tasks[i].optimizer = engine->optimizer;
        engine->tasks[i].validated = engine->validated;
    }
}

struct bindings engine_bind(const struct engine *engine, int worker, int slot, int side)
{
    const struct resolved_run *resolved = engine->resolved;
    const struct sample_shape *form = &resolved->model->form;
    const size_t place = (size_t)(slot - engine->layout.tree_range.first);
    const size_t samples = place * (size_t)resolved->plan_options.micro_batch;
    char *inputs = engine->batches[side];
    char *targets = inputs + engine->layout.batch.offsets[FIELD_TARGET];

    return (struct bindings){
        .spaces[SPACE_SCRATCH] = engine->workers[worker].scratch,
        .spaces[SPACE_STATE] = engine->state,
        .spaces[SPACE_GATHERED] = engine->gathered,
        .spaces[SPACE_RESULT] = engine->workers[worker].vectors[0],
        .spaces[SPACE_INPUT] = inputs + samples * sample_input_bytes(form),
        .spaces[SPACE_TARGET] = targets + samples * sample_target_bytes(form),
        .spaces[SPACE_OUTPUT] = engine->outputs + place * resolved->plan->output_bytes,
        .spaces[SPACE_CONTROLS] = engine->controls[side],
        .spaces[SPACE_SCALER] = engine->scaler,
        .spaces[SPACE_CLASS_WEIGHTS] = engine->class_weights,
        .first_sample =
            engine->layout.slots.first * resolved->plan_options.micro_batch + (int)samples,
    };
}
