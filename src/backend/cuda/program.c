/* Programs: each operation is a product, or one of stint's own kernels. */
#include "backend/cuda/gpu.h"

#include "backend/cuda/kernels/kernels.h"
#include "backend/cuda/product/product.h"
#include "base/memory.h"

#include <stdlib.h>

static const struct {
    kernel_launcher *launch;
    kernel_workspace *workspace; /* NULL if it needs none */
} kernels[OP_KINDS] = {
    [OP_INPUT] = {kernel_input, NULL},
    [OP_ACTIVATE] = {kernel_activate, NULL},
    [OP_ACTIVATE_BACK] = {kernel_activate_back, columns_workspace},
    [OP_NORM] = {kernel_norm, columns_workspace},
    [OP_NORM_BACK] = {kernel_norm_back, columns_workspace},
    [OP_MAX_POOL] = {kernel_max_pool, NULL},
    [OP_MAX_POOL_BACK] = {kernel_max_pool_back, NULL},
    [OP_LOSS] = {kernel_loss, loss_workspace},
    [OP_OVERFLOW] = {kernel_overflow, NULL},
    [OP_SGD] = {kernel_sgd, NULL},
    [OP_BLEND] = {kernel_blend, NULL},
    [OP_RESCALE] = {kernel_rescale, NULL},
};

/* The part of the state that holds the products' weights. In bf16 and fp16 the program keeps a copy
 * of all of it, gaps included, which one launch renews. */
struct span {
    size_t offset; /* in bytes */
    size_t count;  /* of floats; 0 if no copy is kept */
};

struct gpu_program {
    struct program program;
    enum element element; /* of the activations */
    int workers;          /* each has a workspace; at least 1 */
    struct products *products;
    size_t workspace_bytes;
    char *workspaces;
    struct span weights;
    char *weights_copy;
};

static struct span span_of_weights(const struct program_options *options, enum precision precision)
{
    size_t first = SIZE_MAX;
    size_t end = 0;

    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        const size_t offset = op->operands[ROLE_WEIGHT].offset;

        if (op_is_product(op) && op_has(op, ROLE_WEIGHT)) {
            first = MIN_OF(first, offset);
            end = MAX_OF(end, offset + op_operand_bytes(op, ROLE_WEIGHT, precision));
        }
    }
    if (end == 0 || precision_element(precision) == ELEMENT_F32)
        return (struct span){0};
    return (struct span){first, (end - first) / sizeof(float)};
}

/* Everything about a program that takes no memory to know. */
static struct gpu_program lay_out(struct backend *backend, const struct program_options *options)
{
    const enum element element = precision_element(backend->options.precision);
    size_t floats = 0;

    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        const size_t needed =
            kernels[op->kind].workspace ? kernels[op->kind].workspace(op, element) : 0;

        floats = MAX_OF(floats, needed);
    }
    return (struct gpu_program){
        .program = {.backend = backend, .ops = options->ops, .op_count = options->op_count},
        .element = element,
        .workers = MAX_OF(options->workers, 1),
        .workspace_bytes = ROUND_UP(floats * sizeof(float), OP_ALIGNMENT),
        .weights = span_of_weights(options, backend->options.precision),
    };
}

static struct product_options product_options_of(const struct gpu_program *self, const char *plans)
{
    const struct backend *backend = self->program.backend;

    return (struct product_options){
        .ops = self->program.ops,
        .op_count = self->program.op_count,
        .precision = backend->options.precision,
        .exact = backend->options.exact,
        .autotune = backend->options.autotune,
        .workers = self->workers,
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

size_t gpu_program_bytes(struct backend *backend, const struct program_options *options)
{
    const struct gpu_program layout = lay_out(backend, options);
    const struct product_options products = product_options_of(&layout, options->plans);

    return own_bytes(&layout) + products_bytes(&products);
}

static int check_ops(const struct program_options *options, struct error *error)
{
    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        if (!op_is_product(op) && !kernels[op->kind].launch)
            return error_input(error, "%s: the GPU back end has no %s; use run.device=cpu",
                               op->layer, op_name(op->kind));
        if (MAX_OF(extent_pixels(op->in), extent_pixels(op->out)) > KERNEL_MOST_PIXELS)
            return error_input(error,
                               "%s: a slot has more than %zu pixels, which is the limit on a GPU; "
                               "lower train.micro_batch",
                               op->layer, KERNEL_MOST_PIXELS);
    }
    return 0;
}

struct program *gpu_compile(struct backend *backend, const struct program_options *options,
                            struct error *error)
{
    if (check_ops(options, error) < 0)
        return NULL;

    struct gpu_program *self = memory_allocate(1, sizeof *self, error);
    if (!self)
        return NULL;
    *self = lay_out(backend, options);

    const struct product_options products = product_options_of(self, options->plans);

    self->workspaces = gpu_allocate(backend, own_bytes(self), error);
    self->products = self->workspaces ? products_create(&products, error) : NULL;
    if (!self->products) {
        gpu_discard(&self->program);
        return NULL;
    }
    self->weights_copy = self->workspaces + (size_t)self->workers * self->workspace_bytes;
    return &self->program;
}

void gpu_discard(struct program *program)
{
    struct gpu_program *self = (struct gpu_program *)program;

    /* This comes first, because it waits for queued work. */
    gpu_release(program->backend, self->workspaces);
    products_destroy(self->products);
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
        GPU_CALL(gpu, kernel_convert, gpu->lanes[LANE_MAIN], self->weights_copy, self->element,
                 (const char *)state + self->weights.offset, ELEMENT_F32, self->weights.count);
}

static void *either(const struct op *op, enum op_role role, enum op_role otherwise,
                    const struct bindings *bindings)
{
    return op_address(op, op_has(op, role) ? role : otherwise, bindings);
}

static struct product_operands operands_of(const struct gpu_program *self, const struct op *op,
                                           const struct bindings *bindings)
{
    struct product_operands operands = {
        .x = either(op, ROLE_X, ROLE_DX, bindings),
        .weight = either(op, ROLE_WEIGHT, ROLE_DWEIGHT, bindings),
        .y = either(op, ROLE_Y, ROLE_DY, bindings),
    };

    if (self->weights.count > 0 && op_has(op, ROLE_WEIGHT)) {
        const size_t bytes = op->operands[ROLE_WEIGHT].offset - self->weights.offset;

        operands.weight = self->weights_copy + bytes / sizeof(float) * element_bytes(self->element);
    }
    return operands;
}

static void run_op(const struct gpu_program *self, int lane, size_t index,
                   const struct bindings *bindings)
{
    struct gpu *gpu = gpu_of(self->program.backend);
    const struct op *op = &self->program.ops[index];

    /* Workers begin after the main lane's work and join it again, so it can borrow a workspace. */
    const int worker = MAX_OF(lane - LANE_WORKERS, 0);

    if (op_is_product(op)) {
        const struct product_operands operands = operands_of(self, op, bindings);
        struct error error;

        if (products_run(self->products, index, worker, gpu->lanes[lane], &operands, &error) < 0)
            gpu_keep(gpu, &error);
        return;
    }

    const struct kernel_call call = {
        .op = op,
        .bindings = bindings,
        .element = self->element,
        .workspace = (float *)(self->workspaces + (size_t)worker * self->workspace_bytes),
        .stream = gpu->lanes[lane],
    };
    const cudaError_t status = kernels[op->kind].launch(&call);

    if (status != cudaSuccess)
        gpu_fail(gpu, "the GPU failed in the %s of %s: %s", op_name(op->kind), op->layer,
                 cudaGetErrorString(status));
}

void gpu_run(struct program *program, int lane, size_t first_op, size_t end_op,
             const struct bindings *bindings)
{
    for (size_t index = first_op; index < end_op && !gpu_of(program->backend)->failed; index++)
        run_op((struct gpu_program *)program, lane, index, bindings);
}
