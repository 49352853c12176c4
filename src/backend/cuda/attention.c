/* Attention: cuDNN's fused plan, or else stint's own kernels, which for OP_ATTENTION have batched
 * products between them. */
#include "backend/cuda/kernels/heads.h"
#include "backend/cuda/library_call.h"
#include "backend/cuda/product/runtime.h"
#include "backend/cuda/product/sdpa.h"

/* Where a product's y lies. */
enum square {
    SQUARE_WORK,
    SQUARE_ATTENTION,
    SQUARE_DSCORES
};

/* A kernel, or else a product and its three tensors. */
struct stage {
    kernel_launcher *launch;
    enum product_part product;
    enum heads_part x;
    enum heads_part weight;
    enum square y;
};

static const struct stage split = {.launch = kernel_split_heads};

/* Which a gradient that has SAVED begins with too. */
static const struct stage weighing[] = {
    {NULL, PART_SCORES, HEADS_QUERIES, HEADS_KEYS, SQUARE_WORK},
    {.launch = kernel_attention_softmax},
};

static const struct stage forward[] = {
    {NULL, PART_LIKE_QUERIES, HEADS_RESULT, HEADS_VALUES, SQUARE_ATTENTION},
    {.launch = kernel_merge_heads},
};

static const struct stage backward[] = {
    {NULL, PART_LIKE_KEYS, HEADS_RESULT, HEADS_DVALUES, SQUARE_ATTENTION},
    {NULL, PART_SCORES, HEADS_RESULT, HEADS_VALUES, SQUARE_WORK},
    {.launch = kernel_attention_softmax_back},
    {NULL, PART_LIKE_QUERIES, HEADS_DQUERIES, HEADS_KEYS, SQUARE_DSCORES},
    {NULL, PART_LIKE_KEYS, HEADS_QUERIES, HEADS_DKEYS, SQUARE_DSCORES},
    {.launch = kernel_merge_heads},
};

static struct product_operands operands_of(const struct kernel_call *call,
                                           const struct stage *stage)
{
    const enum op_role role = stage->y == SQUARE_ATTENTION ? ROLE_ATTENTION : ROLE_WORK;
    const size_t offset = stage->y == SQUARE_DSCORES ? op_attention_scores_bytes(call->op) : 0;

    return (struct product_operands){{
        [TENSOR_X] = heads_tensor(call, stage->x),
        [TENSOR_WEIGHT] = heads_tensor(call, stage->weight),
        [TENSOR_Y] = (char *)op_address(call->op, role, call->bindings) + offset,
    }};
}

static int launch(const struct library_call *call, kernel_launcher *launcher, struct error *error)
{
    return runtime_check(launcher(&call->kernel), "compute attention", error);
}

static int queue_stages(const struct library_call *call, const struct stage *stages, size_t count,
                        struct error *error)
{
    int result = 0;

    for (const struct stage *stage = stages; stage < stages + count && result == 0; stage++) {
        const struct product_operands operands = operands_of(&call->kernel, stage);

        result = stage->launch ? launch(call, stage->launch, error)
                               : library_call_run(call, (int)stage->product, &operands, error);
    }
    return result;
}

static int queue_fused(const struct library_call *call, struct error *error)
{
    struct product_operands operands = {0};

    for (enum product_tensor tensor = TENSOR_QUERIES; tensor < TENSOR_COUNT; tensor++)
        operands.tensors[tensor] = sdpa_address(call->kernel.op, tensor, call->kernel.bindings);
    return library_call_run(call, PART_FUSED, &operands, error);
}

int attention_queue(const struct library_call *call, struct error *error)
{
    const struct op *op = call->kernel.op;
    const bool back = op->kind == OP_ATTENTION_BACK;

    if (call->fused)
        return queue_fused(call, error);
    if (op->kind == OP_CAUSAL_ATTENTION)
        return launch(call, kernel_causal_attention, error);
    if (op->kind == OP_CAUSAL_ATTENTION_BACK)
        return launch(call, kernel_causal_attention_back, error);

    if (queue_stages(call, &split, 1, error) < 0 ||
        ((!back || op_has(op, ROLE_SAVED)) &&
         queue_stages(call, weighing, COUNT_OF(weighing), error) < 0))
        return -1;
    return back ? queue_stages(call, backward, COUNT_OF(backward), error)
                : queue_stages(call, forward, COUNT_OF(forward), error);
}
