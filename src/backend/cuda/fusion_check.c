#include "backend/cuda/fusion_check.h"

#include "backend/cuda/kernel_table.h"
#include "backend/cuda/library_call.h"
#include "base/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Of a result's root mean square. Rounding to bf16 at other places moves it by about 0.5%. */
#define TOLERANCE 0.03

#define AMPLITUDE 2.0f /* at which attention is far from a plain mean, and GELU from a line */

#define BIT(role) (UINT64_C(1) << (role))
#define DARGUMENTS (UINT64_C(7) << ROLE_DARGUMENT)

/* The operation twice in one block of scratch space, with its inputs shared. */
struct pair {
    enum precision precision;
    struct op stepwise;
    struct op fused;
    uint64_t results;
    size_t workspace; /* offsets */
    size_t distances;
    size_t bytes;
};

static uint64_t results_of(const struct op *op)
{
    if (op->kind == OP_ATTENTION || op->kind == OP_CAUSAL_ATTENTION)
        return BIT(ROLE_Y) | BIT(ROLE_SAVED);
    if (op->kind == OP_CAUSAL_ATTENTION_BACK)
        return DARGUMENTS;
    return BIT(op_sum_role(op->kind)) | (op_has(op, ROLE_GATED) ? BIT(ROLE_GATED) : 0);
}

/* With any gaps between its elements. */
static struct operand_form form_of(const struct pair *pair, enum op_role role)
{
    const struct view *view = pair->stepwise.operands[role].view;
    struct operand_form form = op_operand_form(&pair->stepwise, role, pair->precision);

    if (role >= ROLE_ARGUMENT) {
        form.count = 1;
        for (int axis = 0; axis < view->shape.rank; axis++)
            form.count += (size_t)((view->shape.extents[axis] - 1) * view->strides[axis]);
    }
    return form;
}

static size_t take(struct pair *pair, size_t bytes)
{
    const size_t offset = pair->bytes;

    pair->bytes += ROUND_UP(bytes, OP_ALIGNMENT);
    return offset;
}

static struct operand place(struct pair *pair, enum op_role role)
{
    const struct operand_form form = form_of(pair, role);

    return (struct operand){SPACE_SCRATCH, take(pair, form.count * element_bytes(form.element)),
                            pair->stepwise.operands[role].view};
}

static struct pair pair_of(const struct op *op, enum precision precision)
{
    const struct kernel_row *row = kernel_table_find(op, precision);
    struct pair pair = {precision, *op, .results = results_of(op)};
    struct operand *operands = pair.stepwise.operands;

    /* These only hold the ARGUMENTs and their gradients. */
    if (op_is_generic(op))
        operands[ROLE_X] = operands[ROLE_DX] = (struct operand){0};
    for (enum op_role role = 0; role < ROLE_COUNT; role++)
        if (op_has(&pair.stepwise, role))
            operands[role] = place(&pair, role);

    pair.fused = pair.stepwise;
    for (enum op_role role = 0; role < ROLE_COUNT; role++)
        if (pair.results & BIT(role))
            pair.fused.operands[role] = place(&pair, role);

    const size_t floats =
        row->workspace ? row->workspace(&pair.stepwise, precision_element(precision)) : 0;

    pair.workspace = take(&pair, floats * sizeof(float));
    pair.distances = take(&pair, sizeof(struct distance[MAX_DISTANCES]));
    return pair;
}

size_t fusion_check_bytes(const struct op *op, enum precision precision)
{
    struct op parts[MAX_PARTS];
    const int count = product_parts(op, parts);

    return count > 0 && shape_is_fused(&parts[count - 1]) ? pair_of(op, precision).bytes : 0;
}

/* A product is to be as large as what is added to it, or the want of either would not show. */
static void fill_inputs(struct gpu *gpu, const struct pair *pair, char *block)
{
    const struct op *op = &pair->stepwise;
    const uint64_t skipped = pair->results | BIT(ROLE_WORK) | BIT(ROLE_ATTENTION);

    for (enum op_role role = 0; role < ROLE_COUNT; role++) {
        if (!op_has(op, role) || skipped & BIT(role))
            continue;

        const struct operand_form form = form_of(pair, role);
        const size_t terms =
            role == ROLE_WEIGHT ? form.count / op_operand_form(op, ROLE_BIAS, pair->precision).count
                                : 1;

        GPU_CALL(gpu, kernel_fill_randomly, gpu->streams[STREAM_MAIN],
                 block + op->operands[role].offset, form.element, form.count, role,
                 AMPLITUDE / sqrtf((float)terms));
    }
}

/* Attention's gradient needs the Y and SAVED that belong to its other inputs. */
static int queue_both(struct library_call call, const struct pair *pair, struct error *error)
{
    struct op forward = pair->stepwise;

    if (forward.kind == OP_ATTENTION_BACK || forward.kind == OP_CAUSAL_ATTENTION_BACK) {
        forward.kind = forward.kind == OP_ATTENTION_BACK ? OP_ATTENTION : OP_CAUSAL_ATTENTION;
        call.kernel.op = &forward;
        if (library_call_queue(&call, error) < 0)
            return -1;
    }

    call.kernel.op = &pair->stepwise;
    if (library_call_queue(&call, error) < 0)
        return -1;

    call.kernel.op = &pair->fused;
    call.fused = true;
    return library_call_queue(&call, error);
}

/* Raises `worst` to the distance between a result's two versions, which may be NaN. */
static int measure(struct gpu *gpu, const struct pair *pair, char *block, enum op_role role,
                   double *worst, struct error *error)
{
    const struct operand_form form = form_of(pair, role);
    const size_t count = kernel_distance_count(form.count);
    struct distance *parts = memory_allocate(count, sizeof *parts, error);
    double misses = 0;
    double squares = 0;

    GPU_CALL(gpu, kernel_distance, gpu->streams[STREAM_MAIN],
             (struct distance *)(block + pair->distances),
             block + pair->fused.operands[role].offset,
             block + pair->stepwise.operands[role].offset, form.element, form.count);

    const int result = parts ? backend_download(&gpu->backend, parts, block + pair->distances,
                                                count * sizeof *parts, error)
                             : -1;

    for (size_t index = 0; result == 0 && index < count; index++) {
        misses += parts[index].misses;
        squares += parts[index].squares;
    }
    if (!isnan(*worst) && misses != 0 && !(misses <= *worst * *worst * squares))
        *worst = sqrt(misses / squares);
    free(parts);
    return result;
}

static int check_op(const struct program *program, struct products *products, size_t index,
                    struct error *error)
{
    struct gpu *gpu = gpu_of(program->backend);
    const struct pair pair = pair_of(&program->ops[index], gpu->backend.options.precision);
    char *block = gpu_allocate(program->backend, pair.bytes, error);
    const struct bindings bindings = {.spaces[SPACE_SCRATCH] = block, .training = true};
    double worst = 0;
    char reason[96];

    if (!block)
        return -1;

    const struct kernel_call kernel = {.bindings = &bindings,
                                       .element = precision_element(pair.precision),
                                       .workspace = (float *)(block + pair.workspace),
                                       .stream = gpu->streams[STREAM_MAIN]};

    fill_inputs(gpu, &pair, block);

    int result = queue_both((struct library_call){kernel, products, .index = index}, &pair, error);

    for (enum op_role role = 0; role < ROLE_COUNT && result == 0; role++)
        if (pair.results & BIT(role))
            result = measure(gpu, &pair, block, role, &worst, error);
    gpu_release(program->backend, block);
    if (result < 0 || worst <= TOLERANCE)
        return result;

    snprintf(reason, sizeof reason, "the fused plan's result is off by %.0f%% on random data",
             100 * worst);
    return products_unfuse(products, index, reason, error);
}

int fusion_check(const struct program *program, struct products *products, struct error *error)
{
    for (size_t index = 0; index < program->op_count; index++)
        if (products_first_fused(products, index) && check_op(program, products, index, error) < 0)
            return -1;
    return 0;
}
