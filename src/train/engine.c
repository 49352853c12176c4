#include "train/engine.h"

#include "base/log.h"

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

static int allocate(struct engine *engine, struct error *error)
{
    const struct recipe *recipe = engine->recipe;
    const struct layout *layout = &engine->layout;
    const size_t result_bytes = layout->result_floats * sizeof(float);
    const size_t output_bytes = (size_t)span_size(layout->slots) * recipe->plan->output_bytes;
    bool failed = false;

    engine->state = take(engine, recipe->model->state_count * sizeof(float), &failed, error);
    engine->optimizer = take(engine, recipe->update.bytes, &failed, error);
    engine->class_weights =
        take(engine, (size_t)recipe->model->form.outputs * sizeof(float), &failed, error);
    engine->total = take(engine, result_bytes, &failed, error);
    engine->scaler = take(engine, sizeof *engine->scaler, &failed, error);
    engine->outputs = take(engine, output_bytes, &failed, error);
    for (int side = 0; side < SIDES; side++) {
        engine->batches[side] = take(engine, layout->batch.bytes, &failed, error);
        engine->controls[side] = take(engine, sizeof(struct step_controls), &failed, error);
    }

    for (int index = 0; index < layout->workers; index++) {
        struct worker *worker = &engine->workers[index];
        const int vectors = layout_worker_vectors(layout, index);

        worker->range = span_share(layout->tree_range, layout->workers, index);
        worker->scratch = take(engine, recipe->plan->scratch_bytes, &failed, error);
        for (int i = 0; i < vectors; i++)
            worker->vectors[i] =
                index + i == 0 ? engine->total : take(engine, result_bytes, &failed, error);
    }
    return failed ? -1 : 0;
}

/* A worker's last slot is left on its stack as it is, so that each bucket of it can be summed as
 * soon as it is final. */
static void list_terms(struct engine *engine)
{
    for (int index = 0; index < engine->layout.workers; index++) {
        const struct worker *worker = &engine->workers[index];
        const int last = worker->range.end - 1;
        struct span stack[TREE_MOST_SPANS];
        int depth =
            tree_cover(engine->layout.tree_slots, (struct span){worker->range.first, last}, stack);

        stack[depth++] = (struct span){last, last + 1};
        for (int i = 0; i < depth; i++)
            engine->terms[engine->term_count++] = (struct term){stack[i], worker->vectors[i]};
    }
}

static size_t last_writer(const struct recipe *recipe, struct bucket bucket)
{
    const struct plan *plan = recipe->plan;
    size_t ready_after = 0;

    for (size_t i = 0; i < plan->op_count; i++) {
        for (int role = 0; role < ROLE_COUNT; role++) {
            const struct operand operand = plan->ops[i].operands[role];
            const size_t first = operand.offset / sizeof(float);

            if (operand.space == SPACE_RESULT && first < bucket.offset + bucket.count &&
                bucket.offset < first + op_operand_form(&plan->ops[i], role, PRECISION_FP32).count)
                ready_after = i + 1;
        }
    }
    return ready_after;
}

/* The backward pass fills the vector from its end. The short bucket is the last, whose exchange
 * nothing can hide. */
static void list_stages(struct engine *engine)
{
    size_t end = engine->layout.result_floats;
    size_t ready_after = 0;

    for (int i = 0; i < engine->stage_count; i++) {
        const size_t count = MIN_OF(engine->layout.exchange.largest_bucket, end);
        const struct bucket bucket = {end - count, count};
        const size_t written = last_writer(engine->recipe, bucket);

        ready_after = MAX_OF(ready_after, written);
        engine->stages[i] = (struct stage){bucket, ready_after};
        end -= count;
    }
    engine->stages[engine->stage_count - 1].ready_after = engine->recipe->plan->op_count;
}

static int upload_constants(struct engine *engine, struct error *error)
{
    const struct update *update = &engine->recipe->update;
    const double *given;
    const size_t classes = config_list(engine->recipe->config, "loss.class_weights", &given);
    float weights[CONFIG_MOST_ITEMS];

    for (size_t i = 0; i < classes; i++)
        weights[i] = (float)given[i];
    if (classes > 0 && backend_upload(engine->backend, engine->class_weights, weights,
                                      classes * sizeof(float), error) < 0)
        return -1;

    if (update->piece_count == 0)
        return 0;
    return backend_upload(engine->backend, engine->optimizer + update->pieces_offset,
                          update->pieces, update->piece_count * sizeof(struct op_piece), error);
}

static int prepare(struct engine *engine, struct error *error)
{
    struct backend *backend = engine->backend;
    const struct layout *layout = &engine->layout;
    const struct update *update = &engine->recipe->update;
    const struct program_options update_options = {update->ops, update->op_count, 0, NULL};
    const size_t workers = (size_t)layout->workers;

    engine->stage_count = (int)DIVIDE_UP(layout->result_floats, layout->exchange.largest_bucket);
    engine->stages = memory_allocate((size_t)engine->stage_count, sizeof(struct stage), error);
    engine->workers = memory_allocate(workers, sizeof(struct worker), error);
    engine->terms = memory_allocate(workers * TREE_MOST_SPANS, sizeof(struct term), error);
    if (!engine->stages || !engine->workers || !engine->terms || allocate(engine, error) < 0 ||
        upload_constants(engine, error) < 0)
        return -1;

    engine->validated =
        update->has_average ? (float *)engine->optimizer + update->moment_floats : engine->state;
    list_terms(engine);
    list_stages(engine);
    engine->mailboxes =
        backend->type->allocate_host(backend, SIDES * sizeof(struct mailbox), error);
    engine->exchange =
        engine->mailboxes ? exchange_create(backend, &layout->exchange, error) : NULL;
    if (!engine->exchange || update->op_count == 0)
        return engine->exchange ? 0 : -1;

    engine->update = backend->type->compile(backend, &update_options, error);
    return engine->update ? 0 : -1;
}

static int compile(struct engine *engine, const char *plans, struct error *error)
{
    const struct plan *plan = engine->recipe->plan;
    const struct program_options options = {plan->ops, plan->op_count, engine->layout.workers,
                                            plans};

    if (options.workers == 0)
        return 0;
    engine->program = engine->backend->type->compile(engine->backend, &options, error);
    return engine->program ? 0 : -1;
}

static int compile_on_all_ranks(struct engine *engine, const char *plans, struct error *error)
{
    const struct cluster *cluster = engine->backend->options.cluster;
    const bool leader = cluster->rank == 0;

    if (cluster_agree(cluster, leader ? compile(engine, plans, error) : 0, error) < 0)
        return -1;

    char *chosen = leader ? (char *)engine->backend->type->plans(engine->program) : NULL;
    int result = cluster_share_text(cluster, &chosen, error);
    if (result == 0)
        result = cluster_agree(cluster, leader ? 0 : compile(engine, chosen, error), error);

    /* A rank whose device or libraries differ from rank 0's has had to choose for itself. */
    const char *own =
        result == 0 && engine->program ? engine->backend->type->plans(engine->program) : NULL;
    if (result == 0 && cluster_any(cluster, own && chosen && strcmp(own, chosen) != 0))
        log_warning("some ranks cannot use rank 0's plans, so the bits may depend on which rank "
                    "computes what; give all ranks the same GPUs and libraries");

    if (!leader)
        free(chosen);
    return result;
}

struct engine *engine_create(const struct recipe *recipe, const struct layout *layout,
                             struct backend *backend, const char *plans, struct error *error)
{
    struct engine *engine = memory_allocate(1, sizeof *engine, error);

    if (engine)
        *engine = (struct engine){.backend = backend, .recipe = recipe, .layout = *layout};

    if (cluster_agree(backend->options.cluster, engine ? prepare(engine, error) : -1, error) < 0 ||
        !engine || compile_on_all_ranks(engine, plans, error) < 0) {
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
    for (size_t i = 0; i < engine->allocation_count; i++)
        backend->type->release(backend, engine->allocations[i]);
    backend->type->release_host(backend, engine->mailboxes);
    if (engine->program)
        backend->type->discard(engine->program);
    if (engine->update)
        backend->type->discard(engine->update);

    free(engine->allocations);
    free(engine->terms);
    free(engine->stages);
    free(engine->workers);
    free(engine);
}

struct bindings engine_bind(const struct engine *engine, int worker, int slot, int side)
{
    const struct recipe *recipe = engine->recipe;
    const struct sample_form *form = &recipe->model->form;
    const size_t place = (size_t)(slot - engine->layout.tree_range.first);
    const size_t samples = place * (size_t)recipe->plan_options.micro_batch;
    char *inputs = engine->batches[side];
    char *targets = inputs + engine->layout.batch.target_offset;

    return (struct bindings){
        .spaces[SPACE_SCRATCH] = engine->workers[worker].scratch,
        .spaces[SPACE_STATE] = engine->state,
        .spaces[SPACE_RESULT] = engine->workers[worker].vectors[0],
        .spaces[SPACE_INPUT] = inputs + samples * form_input_bytes(form),
        .spaces[SPACE_TARGET] = targets + samples * form_target_bytes(form),
        .spaces[SPACE_OUTPUT] = engine->outputs + place * recipe->plan->output_bytes,
        .spaces[SPACE_CONTROLS] = engine->controls[side],
        .spaces[SPACE_SCALER] = engine->scaler,
        .spaces[SPACE_CLASS_WEIGHTS] = engine->class_weights,
        .first_sample =
            engine->layout.slots.first * recipe->plan_options.micro_batch + (int)samples,
    };
}
