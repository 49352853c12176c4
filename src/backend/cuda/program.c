/* Programs: each operation with the kernel that was chosen for it, and the memory that they share.
 */
#include "backend/cuda/gpu.h"

#include "backend/cuda/fusion_check.h"
#include "backend/cuda/host_callback.h"
#include "backend/cuda/kernel_table.h"
#include "backend/cuda/library_call.h"
#include "base/memory.h"

#include <stdlib.h>

struct gpu_program {
    struct program program;
    enum element element;              /* of the activations */
    int workers;                       /* each has a workspace; at least 1 */
    const struct kernel_row **kernels; /* for each operation */
    struct products *products;
    size_t workspace_bytes;
    char *workspaces;
    struct weights_copy weights;
    struct host_callbacks host_callbacks;
};

/* An operation that no kernel supports counts for nothing here, and compile() refuses it. */
static struct gpu_program lay_out(struct backend *backend, const struct program_options *options)
{
    const enum precision precision = backend->options.precision;
    const enum element element = precision_element(precision);
    size_t floats = 0;
    size_t first = SIZE_MAX;
    size_t end = 0;

    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        const struct kernel_row *kernel = kernel_table_find(op, precision);
        const size_t needed = kernel && kernel->workspace ? kernel->workspace(op, element) : 0;

        floats = MAX_OF(floats, needed);
        for (enum op_role role = ROLE_WEIGHT; role <= ROLE_BIAS; role++) {
            const struct operand *operand = &op->operands[role];

            if (op_has_weights(op) && operand->space == SPACE_STATE && element != ELEMENT_F32) {
                first = MIN_OF(first, operand->offset);
                end = MAX_OF(end, operand->offset + op_operand_bytes(op, role, precision));
            }
        }
    }
    return (struct gpu_program){
        .program = {.backend = backend, .ops = options->ops, .op_count = options->op_count},
        .element = element,
        .workers = MAX_OF(options->workers, 1),
        .workspace_bytes = ROUND_UP(floats * sizeof(float), OP_ALIGNMENT),
        .weights = {first, end > 0 ? (end - first) / sizeof(float) : 0},
    };
}

static struct product_options product_options_of(const struct gpu_program *self, const char *plans)
{
    struct backend *backend = self->program.backend;

    return (struct product_options){
        .ops = self->program.ops,
        .op_count = self->program.op_count,
        .precision = backend->options.precision,
        .exact = backend->options.exact,
        .autotune = backend->options.autotune,
        .workers = self->workers,
        .capability = gpu_of(backend)->capability,
        .processor = backend->processor,
        .plans = plans,
    };
}

/* The workspaces, and then the copy of the weights. */
static size_t own_bytes(const struct gpu_program *self)
{
    return (size_t)self->workers * self->workspace_bytes +
           self->weights.count * element_bytes(self->element);
}

/* The fused plans are checked before the program has memory of its own. */
size_t gpu_program_bytes(struct backend *backend, const struct program_options *options)
{
    const struct gpu_program layout = lay_out(backend, options);
    const struct product_options products = product_options_of(&layout, NULL);
    size_t most = own_bytes(&layout);

    for (size_t index = 0; index < options->op_count; index++)
        most = MAX_OF(most, fusion_check_bytes(&options->ops[index], products.precision));
    return most + products_bytes(&products);
}

static int choose_kernels(struct gpu_program *self, struct error *error)
{
    const enum precision precision = self->program.backend->options.precision;

    self->kernels = memory_allocate(self->program.op_count, sizeof(struct kernel_row *), error);
    if (!self->kernels)
        return -1;

    for (size_t index = 0; index < self->program.op_count; index++) {
        const struct op *op = &self->program.ops[index];

        self->kernels[index] = kernel_table_find(op, precision);
        if (!self->kernels[index])
            return error_input(error,
                               "%s: the GPU back end has no kernel for a %s of these types and "
                               "sizes in %s; use run.device=cpu",
                               op->layer, op_name(op->kind), precision_name(precision));
        if (MAX_OF(extent_pixels(op->in), extent_pixels(op->out)) > KERNEL_MAX_PIXELS)
            return error_input(error,
                               "%s: a slot has more than %zu pixels, which is the limit on a GPU; "
                               "lower train.micro_batch",
                               op->layer, KERNEL_MAX_PIXELS);
    }
    return 0;
}

struct program *gpu_compile(struct backend *backend, const struct program_options *options,
                            struct error *error)
{
    struct gpu_program *self = memory_allocate(1, sizeof *self, error);

    if (!self)
        return NULL;
    *self = lay_out(backend, options);

    const struct product_options products = product_options_of(self, options->plans);

    /* No other work may be under way while plans are tried. */
    gpu_drain(gpu_of(backend));
    if (gpu_report(gpu_of(backend), error) == 0 && choose_kernels(self, error) == 0)
        self->products = products_create(&products, error);
    if (self->products && fusion_check(&self->program, self->products, error) == 0)
        self->workspaces = gpu_allocate(backend, own_bytes(self), error);
    if (!self->workspaces ||
        host_callbacks_open(&self->host_callbacks, backend, options, error) < 0) {
        gpu_discard(&self->program);
        return NULL;
    }
    self->weights.memory = self->workspaces + (size_t)self->workers * self->workspace_bytes;
    return &self->program;
}

void gpu_discard(struct program *program)
{
    struct gpu_program *self = (struct gpu_program *)program;

    /* This comes first, because it waits for queued work. */
    gpu_release(program->backend, self->workspaces);
    host_callbacks_close(&self->host_callbacks, program->backend);
    products_destroy(self->products);
    free(self->kernels);
    free(self);
}

const char *gpu_plans(const struct program *program)
{
    return products_plans(((const struct gpu_program *)program)->products);
}

void gpu_refresh(struct program *program, const void *state)
{
    const struct gpu_program *self = (struct gpu_program *)program;
    struct gpu *gpu = gpu_of(program->backend);

    if (self->weights.count > 0)
        GPU_CALL(gpu, kernel_convert, gpu->streams[STREAM_MAIN], self->weights.memory,
                 self->element, (const char *)state + self->weights.offset, ELEMENT_F32,
                 self->weights.count);
}

static void run_op(struct gpu_program *self, int stream, size_t index,
                   const struct bindings *bindings)
{
    struct gpu *gpu = gpu_of(self->program.backend);
    const struct op *op = &self->program.ops[index];

    /* Workers begin after the main stream's work and join it again, so it can borrow a workspace.
     */
    const int worker = MAX_OF(stream - STREAM_WORKERS, 0);
    const struct kernel_row *kernel = self->kernels[index];
    const struct kernel_call call = {
        .op = op,
        .bindings = bindings,
        .element = self->element,
        .workspace = (float *)(self->workspaces + (size_t)worker * self->workspace_bytes),
        .stream = gpu->streams[stream],
    };
    struct error error;

    if (kernel->route == ROUTE_LIBRARY) {
        const struct library_call whole = {
            call,  self->products, &self->weights,
            index, worker,         products_are_fused(self->products, index)};

        if (library_call_queue(&whole, &error) < 0)
            gpu_keep(gpu, &error);
    } else if (kernel->route == ROUTE_HOST) {
        host_callback_queue(&self->host_callbacks, gpu, &call, index, worker);
    } else {
        const cudaError_t status = kernel->launch(&call);

        if (status != cudaSuccess)
            gpu_fail(gpu, "the GPU failed in the %s of %s: %s", op_name(op->kind), op->layer,
                     cudaGetErrorString(status));
    }
}

void gpu_run(struct program *program, int stream, size_t first_op, size_t end_op,
             const struct bindings *bindings)
{
    for (size_t index = first_op; index < end_op && !gpu_of(program->backend)->failed; index++)
        run_op((struct gpu_program *)program, stream, index, bindings);
}
