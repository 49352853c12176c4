#include "backend/cuda/kernel_table.h"

#include "backend/cuda/host_callback.h"
#include "backend/cuda/kernels/heads.h"
#include "backend/cuda/library_call.h"
#include "backend/cuda/product/gemm.h"

static bool is_custom(const struct op *op, enum precision precision)
{
    (void)precision;
    return op_is_custom(op);
}

/* Whether every operand is of the activations' type. */
static bool is_uniform(const struct op *op, enum precision precision)
{
    for (enum op_role role = 0; role < ROLE_COUNT; role++) {
        const struct view *view = op->operands[role].view;

        if (view && view->element != precision_element(precision))
            return false;
    }
    return true;
}

static bool suits_cublas(const struct op *op, enum precision precision)
{
    return is_uniform(op, precision) && gemm_of_matmul(op).calls > 0;
}

static bool is_small_matmul(const struct op *op, enum precision precision)
{
    return is_uniform(op, precision) && matmul_is_small(op, precision);
}

/* Of the rows of one kind, the more tuned come first. */
static const struct kernel_row rows[] = {
    {OP_INPUT, ROUTE_OWN, NULL, kernel_input, NULL},
    {OP_CONVOLUTION, ROUTE_LIBRARY, NULL, NULL, product_op_workspace},
    {OP_CONVOLUTION_DATA, ROUTE_LIBRARY, NULL, NULL, product_op_workspace},
    {OP_CONVOLUTION_WEIGHTS, ROUTE_LIBRARY, NULL, NULL, NULL},
    {OP_LINEAR, ROUTE_LIBRARY, NULL, NULL, product_op_workspace},
    {OP_LINEAR_DATA, ROUTE_LIBRARY, NULL, NULL, product_op_workspace},
    {OP_LINEAR_WEIGHTS, ROUTE_LIBRARY, NULL, NULL, NULL},
    {OP_ACTIVATE, ROUTE_OWN, NULL, kernel_activate, NULL},
    {OP_ACTIVATE_BACK, ROUTE_OWN, NULL, kernel_activate_back, columns_workspace},
    {OP_GATE, ROUTE_OWN, NULL, kernel_gate, NULL},
    {OP_GATE_BACK, ROUTE_OWN, NULL, kernel_gate_back, columns_workspace},
    {OP_NORM, ROUTE_OWN, NULL, kernel_norm, columns_workspace},
    {OP_NORM_BACK, ROUTE_OWN, NULL, kernel_norm_back, columns_workspace},
    {OP_LAYER_NORM, ROUTE_OWN, NULL, kernel_layer_norm, NULL},
    {OP_LAYER_NORM_BACK, ROUTE_OWN, NULL, kernel_layer_norm_back, columns_workspace},
    {OP_MAX_POOL, ROUTE_OWN, NULL, kernel_max_pool, NULL},
    {OP_MAX_POOL_BACK, ROUTE_OWN, NULL, kernel_max_pool_back, NULL},
    {OP_AVERAGE_POOL, ROUTE_OWN, NULL, kernel_average_pool, NULL},
    {OP_AVERAGE_POOL_BACK, ROUTE_OWN, NULL, kernel_average_pool_back, NULL},
    {OP_DROPOUT, ROUTE_OWN, NULL, kernel_dropout, NULL},
    {OP_EMBED, ROUTE_OWN, NULL, kernel_embed, NULL},
    {OP_EMBED_BACK, ROUTE_OWN, NULL, kernel_embed_back, NULL},
    {OP_ATTENTION, ROUTE_LIBRARY, NULL, NULL, heads_workspace},
    {OP_ATTENTION_BACK, ROUTE_LIBRARY, NULL, NULL, heads_workspace},
    {OP_CUSTOM, ROUTE_HOST, NULL, NULL, host_callback_workspace},
    {OP_CUSTOM_BACK, ROUTE_HOST, NULL, NULL, host_callback_workspace},
    {OP_LOSS, ROUTE_HOST, is_custom, NULL, host_callback_workspace},
    {OP_LOSS, ROUTE_OWN, NULL, kernel_loss, loss_workspace},

    {OP_MAP, ROUTE_OWN, map_is_copy, kernel_map_copy, NULL},
    {OP_MAP, ROUTE_OWN, NULL, kernel_map, NULL},
    {OP_REDUCE, ROUTE_OWN, reduce_supports, kernel_reduce, reduce_workspace},
    {OP_CUMSUM, ROUTE_OWN, NULL, kernel_cumsum, cumsum_workspace},
    {OP_GATHER, ROUTE_OWN, gather_supports, kernel_gather, NULL},
    {OP_SCATTER, ROUTE_OWN, sorted_scatter_supports, kernel_sorted_scatter,
     sorted_scatter_workspace},
    {OP_SCATTER, ROUTE_OWN, NULL, kernel_scatter, NULL},
    {OP_MATMUL, ROUTE_LIBRARY, suits_cublas, NULL, NULL},
    {OP_MATMUL, ROUTE_OWN, is_small_matmul, kernel_small_matmul, NULL},
    {OP_MATMUL, ROUTE_OWN, is_uniform, kernel_matmul, NULL},
    {OP_SOFTMAX, ROUTE_OWN, is_uniform, kernel_softmax, NULL},
    {OP_SOFTMAX_BACK, ROUTE_OWN, is_uniform, kernel_softmax_back, NULL},
    {OP_CAUSAL_ATTENTION, ROUTE_LIBRARY, NULL, NULL, NULL},
    {OP_CAUSAL_ATTENTION_BACK, ROUTE_LIBRARY, NULL, NULL, causal_attention_back_workspace},
    {OP_CROSS_ENTROPY, ROUTE_OWN, NULL, kernel_cross_entropy, NULL},
    {OP_RANDOM, ROUTE_OWN, NULL, kernel_random, NULL},

    {OP_OVERFLOW, ROUTE_OWN, NULL, kernel_overflow, NULL},
    {OP_ACCUMULATE, ROUTE_OWN, NULL, kernel_accumulate, NULL},
    {OP_ADVANCE, ROUTE_OWN, NULL, kernel_advance, NULL},
    {OP_SGD, ROUTE_OWN, NULL, kernel_sgd, NULL},
    {OP_ADAM, ROUTE_OWN, NULL, kernel_adam, NULL},
    {OP_BLEND, ROUTE_OWN, NULL, kernel_blend, NULL},
    {OP_RESCALE, ROUTE_OWN, NULL, kernel_rescale, NULL},
};

const struct kernel_row *kernel_table_find(const struct op *op, enum precision precision)
{
    for (const struct kernel_row *row = rows; row < rows + COUNT_OF(rows); row++)
        if (row->kind == op->kind && (!row->supports || row->supports(op, precision)))
            return row;
    return NULL;
}
