#include "backend/cuda/attention.h"

#include "backend/cuda/product/runtime.h"

/* By what it writes. */
enum product {
    SCORES,       /* x weight' */
    LIKE_QUERIES, /* y weight */
    LIKE_KEYS     /* y' x */
};

/* Where a product's y lies. */
enum square {
    SQUARE_WORK,
    SQUARE_ATTENTION,
    SQUARE_DSCORES
};

/* A kernel, or else a product and its three tensors. */
struct stage {
    kernel_launcher *launch;
    enum product product;
    enum heads_part x;
    enum heads_part weight;
    enum square y;
};

static const struct stage forward[] = {
    {.launch = kernel_split_heads},
    {NULL, SCORES, HEADS_QUERIES, HEADS_KEYS, SQUARE_WORK},
    {.launch = kernel_softmax},
    {NULL, LIKE_QUERIES, HEADS_RESULT, HEADS_VALUES, SQUARE_ATTENTION},
    {.launch = kernel_merge_heads},
};

static const struct stage backward[] = {
    {.launch = kernel_split_heads},
    {NULL, LIKE_KEYS, HEADS_RESULT, HEADS_DVALUES, SQUARE_ATTENTION},
    {NULL, SCORES, HEADS_RESULT, HEADS_VALUES, SQUARE_WORK},
    {.launch = kernel_softmax_back},
    {NULL, LIKE_QUERIES, HEADS_DQUERIES, HEADS_KEYS, SQUARE_DSCORES},
    {NULL, LIKE_KEYS, HEADS_QUERIES, HEADS_DKEYS, SQUARE_DSCORES},
    {.launch = kernel_merge_heads},
};

void attention_products(const struct op *op, struct op parts[ATTENTION_PRODUCTS])
{
    static const enum op_kind kinds[] = {
        [SCORES] = OP_LINEAR, [LIKE_QUERIES] = OP_LINEAR_DATA, [LIKE_KEYS] = OP_LINEAR_WEIGHTS};
    const enum product last = op->kind == OP_ATTENTION ? LIKE_QUERIES : LIKE_KEYS;
    const int tokens = (int)extent_area(op->in);

    for (enum product product = SCORES; product <= last; product++)
        parts[product] = (struct op){
            .kind = kinds[product],
            .layer = op->layer,
            .in = {op->in.samples, op->heads, tokens, heads_depth(op)},
            .out = {op->in.samples, op->heads, tokens, (int)op_attention_row(op)},
            .heads = op->heads,
        };
}

static struct product_operands operands_of(const struct kernel_call *call,
                                           const struct stage *stage)
{
    const enum op_role role = stage->y == SQUARE_ATTENTION ? ROLE_ATTENTION : ROLE_WORK;
    const size_t offset = stage->y == SQUARE_DSCORES ? op_attention_scores_bytes(call->op) : 0;

    return (struct product_operands){
        .x = heads_tensor(call, stage->x),
        .weight = heads_tensor(call, stage->weight),
        .y = (char *)op_address(call->op, role, call->bindings) + offset,
    };
}

int attention_queue(const struct kernel_call *call, struct products *products, size_t first_product,
                    int worker, struct error *error)
{
    const bool back = call->op->kind == OP_ATTENTION_BACK;
    const struct stage *stage = back ? backward : forward;
    const struct stage *end = stage + (back ? COUNT_OF(backward) : COUNT_OF(forward));
    int result = 0;

    for (; stage < end && result == 0; stage++) {
        const struct product_operands operands = operands_of(call, stage);

        result = stage->launch ? runtime_check(stage->launch(call), "compute attention", error)
                               : products_run(products, first_product + stage->product, worker,
                                              call->stream, &operands, error);
    }
    return result;
}
