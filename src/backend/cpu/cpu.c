#include "backend/cpu/cpu.h"

#include "backend/cpu/product.h"
#include "backend/cpu/program.h"
#include "backend/cpu/streams.h"
#include "base/log.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The table passes the back end and a stream to everything, and the CPU seldom needs them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void destroy(struct backend *backend)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;

    thread_pool_destroy(cpu->pool);
    pins_destroy(cpu->pins);
    work_queue_destroy(cpu->work_queue);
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

static void copy(struct backend *backend, int stream, void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

static const char *plans(const struct program *program)
{
    return NULL;
}

static int report_failure(struct backend *backend, int event, struct error *error)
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
    .sum = cpu_queue_sum,
    .each_worker = cpu_each_worker,
    .overlap = cpu_overlap,
    .record_event = cpu_record_event,
    .await = cpu_await,
    .wait = report_failure,
    .replay = replay,
    .transfer = cpu_transfer,
    .all_reduce = cpu_all_reduce,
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

    if (precision_needs_gpu(precision, backend->options.widens_tf32))
        return error_input(error, "train.precision=%s needs a GPU; on the CPU use fp32%s",
                           precision_name(precision), cpu_products_have_bf16() ? " or bf16" : "");
    if (precision == PRECISION_BF16 && !cpu_products_have_bf16())
        return error_input(error,
                           "train.precision=bf16 needs a GPU or a CPU with AVX-512 BF16 "
                           "instructions, which %s lacks; use train.precision=fp32",
                           backend->processor);
    return 0;
}

static void pin_member(void *pins, size_t piece, int member)
{
    if (member > 0)
        pins_hold(pins, member);
}

/* Ranks that share their CPUs take them in turn. */
static int start_threads(struct cpu_backend *cpu, struct error *error)
{
    const struct backend_options *options = &cpu->backend.options;

    if (options->pins &&
        !(cpu->pins = pins_create(options->cluster->cpu_turn * options->threads, error)))
        return -1;

    cpu->work_queue = work_queue_create(options->cluster, error);
    cpu->pool = cpu->work_queue ? thread_pool_create(options->threads, error) : NULL;
    if (cpu->pool && cpu->pins)
        thread_pool_lead(cpu->pool, options->threads, pin_member, cpu->pins);
    return cpu->pool ? 0 : -1;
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
        .max_workers = options->threads,
        .bucket_bytes = 16 << 20,
        .free_bytes = memory / (size_t)options->cluster->local_size,
    };
    if (options->precision == PRECISION_TF32 && options->widens_tf32)
        cpu->backend.options.precision = PRECISION_FP32;
    identify(&cpu->backend);
    if (check_precision(&cpu->backend, error) < 0 || start_threads(cpu, error) < 0) {
        destroy(&cpu->backend);
        return NULL;
    }

    if (options->autotune)
        log_note("train.autotune: the CPU has one plan for each operation, so none is timed");
    return &cpu->backend;
}
