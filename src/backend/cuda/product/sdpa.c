#include "backend/cuda/product/sdpa.h"

#include "base/memory.h"

#include <math.h>

enum {
    ITEM_BYTES = 2, /* bf16 and fp16 alone */
    ALIGNED_ITEMS = SDPA_ALIGNMENT / ITEM_BYTES,
    KEY_TILE = 128, /* to which cuDNN pads the scores */
    MAX_DEPTH = 256
};

/* Of the scores in one call. The second is for a context so long that no call is below the first.
 */
#define USUAL_SCORE_BYTES ((size_t)512 << 20)
#define MAX_SCORE_BYTES ((size_t)2 << 30)

static bool is_causal(const struct op *op)
{
    return op->kind == OP_CAUSAL_ATTENTION || op->kind == OP_CAUSAL_ATTENTION_BACK;
}

/* The operand that holds a tensor. In OP_ATTENTION, it is that `run` of the operand's channels. */
static enum op_role role_of(const struct op *op, enum product_tensor tensor, int *run)
{
    const bool is_gradient = tensor >= TENSOR_DQUERIES;

    *run = 0;
    if (tensor == TENSOR_SAVED)
        return ROLE_SAVED;
    if (tensor == TENSOR_OUTPUT || tensor == TENSOR_DOUTPUT)
        return is_gradient ? ROLE_DY : ROLE_Y;

    const int part = (int)tensor - (is_gradient ? TENSOR_DQUERIES : TENSOR_QUERIES);

    if (is_causal(op))
        return (is_gradient ? ROLE_DARGUMENT : ROLE_ARGUMENT) + part;
    *run = part;
    return is_gradient ? ROLE_DX : ROLE_X;
}

void *sdpa_address(const struct op *op, enum product_tensor tensor, const struct bindings *bindings)
{
    int run;
    char *operand = op_address(op, role_of(op, tensor, &run), bindings);

    return operand ? operand + (size_t)run * (size_t)op->out.channels * ITEM_BYTES : NULL;
}

int64_t sdpa_heads(const struct sdpa *sdpa, enum product_tensor tensor, int64_t groups)
{
    const bool is_shared = tensor == TENSOR_KEYS || tensor == TENSOR_VALUES ||
                           tensor == TENSOR_DKEYS || tensor == TENSOR_DVALUES;

    return is_shared ? groups : groups * (sdpa->heads / sdpa->groups);
}

static struct sdpa sizes_of(const struct op *op)
{
    if (is_causal(op)) {
        const int64_t *extents = op->operands[ROLE_ARGUMENT].view->shape.extents;

        return (struct sdpa){.causal = true,
                             .back = op->kind == OP_CAUSAL_ATTENTION_BACK,
                             .scale = op->scale,
                             .samples = extents[0],
                             .tokens = extents[1],
                             .heads = extents[2],
                             .groups = op->operands[ROLE_ARGUMENT + 1].view->shape.extents[2],
                             .depth = extents[3]};
    }

    const int depth = op->out.channels / op->heads;

    return (struct sdpa){.back = op->kind == OP_ATTENTION_BACK,
                         .scale = 1 / sqrtf((float)depth),
                         .samples = op->in.samples,
                         .tokens = (int64_t)extent_area(op->in),
                         .heads = op->heads,
                         .groups = op->heads,
                         .depth = depth};
}

/* A view's stride means nothing along an axis of one, so cuDNN gets a dense tensor's there. */
static void find_strides(struct sdpa *sdpa, const struct op *op, enum product_tensor tensor)
{
    int run;
    const enum op_role role = role_of(op, tensor, &run);
    const struct view *view = role >= ROLE_ARGUMENT ? op->operands[role].view : NULL;
    const int64_t heads = sdpa_heads(sdpa, tensor, sdpa->groups);
    const int64_t runs = role == ROLE_X || role == ROLE_DX ? 3 : 1;
    int64_t *strides = sdpa->strides[tensor];

    if (tensor == TENSOR_SAVED) {
        strides[SDPA_HEAD] = sdpa->tokens;
        strides[SDPA_TOKEN] = 1;
    } else {
        strides[SDPA_HEAD] = view && heads > 1 ? view->strides[2] : sdpa->depth;
        strides[SDPA_TOKEN] = view ? view->strides[1] : runs * heads * sdpa->depth;
    }
    strides[SDPA_SAMPLE] = view && sdpa->samples > 1 ? view->strides[0]
                                                     : MAX_OF(heads * strides[SDPA_HEAD],
                                                              sdpa->tokens * strides[SDPA_TOKEN]);
}

static size_t call_rows(const struct sdpa *sdpa, int64_t tokens)
{
    return (size_t)(sdpa->call_samples * sdpa_heads(sdpa, TENSOR_QUERIES, sdpa->call_groups) *
                    tokens);
}

static size_t score_bytes(const struct sdpa *sdpa)
{
    const int64_t padded = ROUND_UP(sdpa->tokens, KEY_TILE);

    return sdpa->back ? call_rows(sdpa, padded) * (size_t)padded * ITEM_BYTES : 0;
}

/* Makes the calls smaller, if they are too large and each would begin aligned in SAVED. */
static void try_calls(struct sdpa *sdpa, int64_t samples, int64_t groups)
{
    const int64_t rows = samples * sdpa_heads(sdpa, TENSOR_SAVED, groups) * sdpa->tokens;

    if (score_bytes(sdpa) > USUAL_SCORE_BYTES && sdpa->samples % samples == 0 &&
        sdpa->groups % groups == 0 && (size_t)rows * sizeof(float) % SDPA_ALIGNMENT == 0) {
        sdpa->call_samples = samples;
        sdpa->call_groups = groups;
    }
}

struct sdpa sdpa_of(const struct op *op)
{
    struct sdpa sdpa = sizes_of(op);

    for (enum product_tensor tensor = 0; tensor < TENSOR_COUNT; tensor++)
        if (sdpa_has(&sdpa, tensor))
            find_strides(&sdpa, op, tensor);

    sdpa.call_samples = sdpa.samples;
    sdpa.call_groups = sdpa.groups;
    for (int64_t samples = sdpa.samples; samples > 1; samples--)
        try_calls(&sdpa, samples, sdpa.groups);
    for (int64_t groups = sdpa.groups; groups > 0; groups--)
        try_calls(&sdpa, 1, groups);
    return sdpa;
}

static bool is_aligned(const struct sdpa *sdpa, const struct op *op, enum product_tensor tensor)
{
    int run;
    bool aligned = op->operands[role_of(op, tensor, &run)].offset % SDPA_ALIGNMENT == 0;

    for (int axis = 0; axis < SDPA_AXES; axis++)
        aligned &=
            sdpa->strides[tensor][axis] > 0 && sdpa->strides[tensor][axis] % ALIGNED_ITEMS == 0;
    return aligned;
}

/* cuDNN's dropout would draw other numbers than op.h says. */
bool sdpa_suits(const struct op *op)
{
    if (!op_has(op, ROLE_SAVED) || op->probability > 0 ||
        (is_causal(op) && element_bytes(op->operands[ROLE_ARGUMENT].view->element) != ITEM_BYTES))
        return false;

    const struct sdpa sdpa = sdpa_of(op);

    for (enum product_tensor tensor = TENSOR_QUERIES; tensor <= TENSOR_VALUES; tensor++)
        if (!is_aligned(&sdpa, op, tensor))
            return false;

    /* On Hopper, such a gradient leaves half a tile of keys unmasked, and is NaN for a query whose
     * scores are all below -88. Random data does not show it. (PyTorch's issue 196678) */
    if (sdpa.back && !sdpa.causal && sdpa.tokens % KEY_TILE == KEY_TILE / 2)
        return false;
    return sdpa.tokens > 1 && sdpa.depth % ALIGNED_ITEMS == 0 && sdpa.depth <= MAX_DEPTH &&
           score_bytes(&sdpa) <= MAX_SCORE_BYTES;
}

size_t sdpa_span(const struct sdpa *sdpa, enum product_tensor tensor)
{
    const int64_t *strides = sdpa->strides[tensor];

    return (size_t)((sdpa->samples - 1) * strides[SDPA_SAMPLE] +
                    (sdpa_heads(sdpa, tensor, sdpa->groups) - 1) * strides[SDPA_HEAD] +
                    (sdpa->tokens - 1) * strides[SDPA_TOKEN] +
                    (tensor == TENSOR_SAVED ? 1 : sdpa->depth));
}

size_t sdpa_row_bytes(const struct sdpa *sdpa)
{
    return ROUND_UP(call_rows(sdpa, sdpa->tokens) * sizeof(float), OP_ALIGNMENT);
}

/* With grouped queries, each of their heads has gradients of keys and values until they are summed.
 */
size_t sdpa_workspace(const struct sdpa *sdpa)
{
    const size_t vectors = sdpa->heads > sdpa->groups ? 2 * (size_t)sdpa->depth : 0;

    return sdpa->back ? score_bytes(sdpa) + (2 + vectors) * sdpa_row_bytes(sdpa) : 0;
}
