#include "backend/cpu/program.h"

#include "backend/cpu/pieces.h"
#include "backend/cpu/product.h"

#include <stdlib.h>

struct step {
    const struct cpu_choice *choice;
    struct cut cut; /* if that has one */
};

struct cpu_program {
    struct program program;
    struct step *steps; /* for each operation */
    struct cpu_products *products;
    int threads;
    int workers;
    char **works; /* a work space for each thread, and then a shared one for each worker */
};

static struct room room_to_hold(struct room first, struct room second)
{
    return (struct room){MAX_OF(first.own, second.own), MAX_OF(first.shared, second.shared)};
}

static struct room room_of(const struct cpu_choice *choice, const struct op *op)
{
    struct room room = choice->room ? choice->room(op) : (struct room){0};

    if (choice->cut)
        room.shared = cpu_cut_shared_bytes(op, choice->cut(op));
    return room;
}

/* What cannot be compiled counts for nothing here, and is reported when it is. */
size_t cpu_program_bytes(struct backend *backend, const struct program_options *options)
{
    const enum precision precision = backend->options.precision;
    struct error ignored;
    struct cpu_products *products = cpu_products_create(options, precision, 0, &ignored);
    struct room room = products ? cpu_products_room(products) : (struct room){0};
    const size_t packed_bytes = products ? cpu_products_packed_bytes(products) : 0;

    cpu_products_destroy(products);
    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        const struct cpu_choice *choice = cpu_choose(op, precision);

        if (choice)
            room = room_to_hold(room, room_of(choice, op));
    }
    return packed_bytes + (options->workers > 0 ? room.own * (size_t)backend->options.threads : 0) +
           room.shared * (size_t)options->workers;
}

/* Raises `room` to what the kernels need. */
static int choose_kernels(struct cpu_program *self, struct room *room, struct error *error)
{
    const enum precision precision = self->program.backend->options.precision;

    for (size_t i = 0; i < self->program.op_count; i++) {
        const struct op *op = &self->program.ops[i];
        const struct cpu_choice *choice = cpu_choose(op, precision);

        if (!choice)
            return error_failure(
                error, "the CPU has no kernel for the %s of %s, with its operands' types in %s",
                op_name(op->kind), op->layer, precision_name(precision));
        self->steps[i] = (struct step){choice, choice->cut ? choice->cut(op) : (struct cut){0}};
        *room = room_to_hold(*room, room_of(choice, op));
    }
    return 0;
}

struct program *cpu_compile(struct backend *backend, const struct program_options *options,
                            struct error *error)
{
    struct cpu_program *self = memory_allocate(1, sizeof *self, error);
    struct room room = {0};

    if (!self)
        return NULL;

    self->program = (struct program){backend, options->ops, options->op_count};
    self->threads = backend->options.threads;
    self->workers = MAX_OF(options->workers, 1);
    self->steps = memory_allocate(options->op_count, sizeof *self->steps, error);
    self->works =
        memory_allocate((size_t)self->threads + self->workers, sizeof *self->works, error);
    if (!self->steps || !self->works || choose_kernels(self, &room, error) != 0)
        goto failed;

    self->products = cpu_products_create(options, backend->options.precision, self->threads, error);
    if (!self->products)
        goto failed;

    room = room_to_hold(room, cpu_products_room(self->products));
    for (int i = 0; i < self->threads + self->workers; i++) {
        const size_t bytes = i < self->threads ? room.own : room.shared;

        self->works[i] = memory_allocate_aligned(ROUND_UP(bytes + 1, OP_ALIGNMENT), error);
        if (!self->works[i])
            goto failed;
    }
    return &self->program;

failed:
    cpu_discard(&self->program);
    return NULL;
}

void cpu_discard(struct program *program)
{
    struct cpu_program *self = (struct cpu_program *)program;

    cpu_products_destroy(self->products);
    for (int i = 0; self->works && i < self->threads + self->workers; i++)
        free(self->works[i]);
    free(self->works);
    free(self->steps);
    free(program);
}

static void note_failure(struct program *program, size_t index)
{
    ((struct cpu_backend *)program->backend)->failed = &program->ops[index];
}

struct refreshing {
    struct cpu_program *program;
    const void *state;
};

static void refresh_op(void *context, size_t index, int member)
{
    const struct refreshing *refreshing = context;

    if (!cpu_products_refresh(refreshing->program->products, index, member, refreshing->state,
                              refreshing->program->works[member]))
        note_failure(&refreshing->program->program, index);
}

void cpu_refresh(struct program *program, const void *state)
{
    struct refreshing refreshing = {(struct cpu_program *)program, state};

    if (cpu_products_packed_bytes(refreshing.program->products) > 0)
        thread_pool_run(((struct cpu_backend *)program->backend)->pool, refreshing.program->threads,
                        program->op_count, refresh_op, &refreshing);
}

void cpu_run(struct program *program, int stream, size_t first_op, size_t end_op,
             const struct bindings *bindings)
{
    const struct cpu_program *self = (struct cpu_program *)program;
    struct cpu_backend *cpu = (struct cpu_backend *)program->backend;
    const int worker = MAX_OF(stream - STREAM_WORKERS, 0);
    const struct thread_team team = cpu_stream_team(program->backend, stream);
    struct cpu_call call = {
        .first_sample = bindings->first_sample,
        .training = bindings->training,
        .bf16 = program->backend->options.precision == PRECISION_BF16,
        .team = team,
        .work = self->works[team.first],
        .shared = self->works[self->threads + worker],
        .works = self->works,
        .failure = &cpu->custom_failure,
    };

    for (size_t i = first_op; i < end_op; i++) {
        if (stream >= STREAM_WORKERS)
            work_queue_serve(cpu->work_queue, worker == 0);

        call.op = &program->ops[i];
        for (int role = 0; role < ROLE_COUNT; role++)
            call.at[role] = op_address(call.op, (enum op_role)role, bindings);

        const struct cpu_choice *choice = self->steps[i].choice;
        if (choice->cut)
            cpu_run_cut(&call, choice->run, self->steps[i].cut);
        else if (choice->run)
            choice->run(&call);
        else if (!cpu_products_run(self->products, i, &call))
            note_failure(program, i);
    }
}
