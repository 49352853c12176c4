#include "backend/cpu/cpu.h"

#include "backend/cpu/product.h"
#include "backend/cpu/program.h"
#include "base/log.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The table passes the back end and a lane to everything, and the CPU seldom needs them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void destroy(struct backend *backend)
{
    team_destroy(((struct cpu_backend *)backend)->team);
    free(backend);
}

static void *allocate(struct backend *backend, size_t bytes, struct error *error)
{
    _Static_assert(MEMORY_ALIGNMENT % OP_ALIGNMENT == 0, "operands need their alignment");
    return memory_allocate_aligned(ROUND_UP(bytes, OP_ALIGNMENT), error);
}

static void release(struct backend *backend, void *memory)
{
    free(memory);
}

static void copy(struct backend *backend, int lane, void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

static const char *plans(const struct program *program)
{
    return NULL;
}

static void sum(struct backend *backend, int lane, const struct sum *terms)
{
    cpu_sum(terms, cpu_lane_team(backend, lane));
}

struct assignment {
    backend_task *task;
    void *context;
};

static void run_worker(void *context, size_t worker, int member)
{
    const struct assignment *assignment = context;

    assignment->task(assignment->context, (int)worker);
}

static void each_worker(struct backend *backend, int workers, backend_task *task, void *context)
{
    team_run(cpu_lane_team(backend, LANE_MAIN), workers, (size_t)workers, run_worker,
             &(struct assignment){task, context});
}

static void already_in_order(struct backend *backend, int lane, int mark)
{
}

static int report_failure(struct backend *backend, int mark, struct error *error)
{
    const struct cpu_backend *cpu = (struct cpu_backend *)backend;
    const struct op *op = cpu->failed;

    return op ? error_failure(error, "oneDNN failed in the %s of %s", op_name(op->kind), op->layer)
              : custom_report(&cpu->custom_failure, error);
}

static void replay(struct backend *backend, backend_task *task, void *context, int index)
{
    task(context, index);
}

static void transfer(struct backend *backend, const struct transfer *transfers, size_t count)
{
    cluster_transfer(backend->options.cluster, transfers, count);
}

static void gather(struct backend *backend, float *parts, size_t count)
{
    cluster_gather(backend->options.cluster, parts, count * sizeof *parts);
}

static void all_reduce(struct backend *backend, float *values, size_t count)
{
    cluster_sum_floats(backend->options.cluster, values, count);
}

static const struct backend_type cpu_type = {
    .name = "cpu",
    .destroy = destroy,
    .allocate = allocate,
    .release = release,
    .allocate_host = allocate,
    .release_host = release,
    .copy_in = copy,
    .copy_out = copy,
    .program_bytes = cpu_program_bytes,
    .compile = cpu_compile,
    .discard = cpu_discard,
    .plans = plans,
    .refresh = cpu_refresh,
    .run = cpu_run,
    .sum = sum,
    .each_worker = each_worker,
    .set_mark = already_in_order,
    .await = already_in_order,
    .wait = report_failure,
    .replay = replay,
    .transfer = transfer,
    .gather = gather,
    .all_reduce = all_reduce,
};

static void identify(struct backend *backend)
{
    char name[80] = "a CPU";
    char line[256];
    const char *instructions;
    FILE *file = fopen("/proc/cpuinfo", "re");

    while (file && fgets(line, sizeof line, file) && !sscanf(line, "model name : %79[^\n]", name))
        continue;
    if (file)
        fclose(file);

    cpu_products_identify(backend->libraries, sizeof backend->libraries, &instructions);
    if (text_starts_with(instructions, "cpu_isa_"))
        instructions += strlen("cpu_isa_");
    snprintf(backend->processor, sizeof backend->processor, "%s (%s)", name, instructions);
}

static int check_precision(const struct backend *backend, struct error *error)
{
    const enum precision precision = backend->options.precision;

    if (precision == PRECISION_TF32 || precision == PRECISION_FP16)
        return error_input(error, "train.precision=%s needs a GPU; on the CPU use fp32%s",
                           precision_name(precision), cpu_products_have_bf16() ? " or bf16" : "");
    if (precision == PRECISION_BF16 && !cpu_products_have_bf16())
        return error_input(error,
                           "train.precision=bf16 needs a GPU or a CPU with AVX-512 BF16 "
                           "instructions, which %s lacks; use train.precision=fp32",
                           backend->processor);
    return 0;
}

struct backend *cpu_create(const struct backend_options *options, struct error *error)
{
    const size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    struct cpu_backend *cpu = memory_allocate(1, sizeof *cpu, error);

    if (!cpu)
        return NULL;

    cpu->backend = (struct backend){
        .type = &cpu_type,
        .options = *options,
        .on_host = true,
        .most_workers = options->threads,
        .bucket_bytes = 16 << 20,
        .free_bytes = memory / (size_t)options->cluster->local_size,
    };
    identify(&cpu->backend);
    if (check_precision(&cpu->backend, error) == 0)
        cpu->team = team_create(options->threads, error);
    if (!cpu->team) {
        free(cpu);
        return NULL;
    }

    if (options->autotune)
        log_note("train.autotune: the CPU has one plan for each operation, so none is timed");
    return &cpu->backend;
}
