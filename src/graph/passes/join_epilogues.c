#include "graph/ops/kernels.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

#include <stdlib.h>

/* What becomes of a node that takes on the work of a later one. It runs in that one's place. */
struct join {
    bool is_host;
    bool is_epilogue; /* the rest is filled in for the later node alone */
    int host;
    int bias;
    int skip;
    bool gates;
};

struct search {
    const struct graph *graph;
    const struct use *uses;
    const int *gate_gradients; /* for each value, how many of those read it as X */
    struct join *joins;
};

static void product_shape(struct graph *graph, struct node *node)
{
    graph_result(graph, node, op_sum_role(node->operation->kernel), graph->activation, node->shape);
    if (node->gate == GATE_GELU_TANH)
        graph_result(graph, node, ROLE_GATED, graph->activation, node->shape);
}

/* By kernel. The backward pass is there already, so they need no gradient. */
static const struct operation products[] = {
    [OP_CONVOLUTION] = {OP_CONVOLUTION, product_shape},
    [OP_CONVOLUTION_DATA] = {OP_CONVOLUTION_DATA, product_shape},
    [OP_LINEAR] = {OP_LINEAR, product_shape},
    [OP_LINEAR_DATA] = {OP_LINEAR_DATA, product_shape},
};

static bool is_linear(enum op_kind kernel)
{
    return kernel == OP_LINEAR || kernel == OP_LINEAR_DATA;
}

static bool can_add(enum op_kind kernel)
{
    return is_linear(kernel) || kernel == OP_CONVOLUTION || kernel == OP_CONVOLUTION_DATA ||
           kernel == OP_LAYER_NORM_BACK;
}

/* Joins that node to the one that makes `value`, if nothing else needs the value as it is. */
static bool try_join(const struct search *search, int index, int value, struct join join)
{
    const struct graph *graph = search->graph;
    const int maker = graph->values[value].node;
    const struct node *host = &graph->nodes[maker];
    const enum op_kind kernel = host->operation->kernel;

    if (!(join.bias ? is_linear(kernel) : can_add(kernel)) ||
        host->at[op_sum_role(kernel)] != value || host->backward != graph->nodes[index].backward ||
        search->uses[value].count != 1 + (join.gates ? search->gate_gradients[value] : 0))
        return false;
    EACH_ROLE (role, host->writes) {
        const struct use use = search->uses[host->at[role]];

        if (use.count > 0 && use.first < index)
            return false;
    }

    join.is_epilogue = true;
    join.host = maker;
    search->joins[index] = join;
    return search->joins[maker].is_host = true;
}

/* A ReLU stays apart, since cuBLASLt's does not promise to pass a NaN on. So does GELU in fp32,
 * since it does not promise an accurate tanh. */
static void find_join(const struct search *search, int index)
{
    const struct graph *graph = search->graph;
    const struct node *node = &graph->nodes[index];
    const int *at = node->at;

    if (node->operation == &activate_operation && !node->relu)
        try_join(search, index, at[ROLE_X],
                 (struct join){.bias = at[ROLE_BIAS], .skip = at[ROLE_SKIP]});
    if (node->operation == &gate_operation && node->gate == GATE_GELU_TANH && at[ROLE_BIAS] &&
        graph->activation != ELEMENT_F32)
        try_join(search, index, at[ROLE_X], (struct join){.bias = at[ROLE_BIAS], .gates = true});
    if (node->operation != &map_operation || !node->accumulates ||
        node->element != graph->activation)
        return;

    for (int side = 0; side < 2; side++) {
        const int other = at[ROLE_ARGUMENT + 1 - side];

        if (graph_is_dense(graph, other, graph->activation) &&
            try_join(search, index, at[ROLE_ARGUMENT + side], (struct join){.skip = other}))
            return;
    }
}

static void add_joined(struct rewrite *rewrite, const struct join *join, int index)
{
    struct node node = rewrite_take(rewrite, join->host);
    const enum op_kind kernel = node.operation->kernel;
    const int sum = rewrite->old.nodes[join->host].at[op_sum_role(kernel)];

    node.at[ROLE_SKIP] = rewrite->renamed[join->skip];
    node.shapes &= ~ROLE_BIT(SKIP);
    if (kernel != OP_LAYER_NORM_BACK) {
        node.operation = &products[kernel];
        node.shape = graph_shape(&rewrite->old, sum);
        node.at[ROLE_BIAS] = rewrite->renamed[join->bias];
        node.shapes &= ~ROLE_BIT(BIAS);
        node.gate = join->gates ? GATE_GELU_TANH : GATE_GELU;
    }
    rewrite_put(rewrite, join->host, node);

    const struct graph *graph = rewrite->graph;
    if (!graph->failed)
        rewrite->renamed[rewrite->old.nodes[index].at[ROLE_Y]] =
            graph->nodes[graph->node_count - 1].at[join->gates ? ROLE_GATED : op_sum_role(kernel)];
}

static void add_node(struct rewrite *rewrite, const struct join *joins, int index)
{
    const struct graph *old = &rewrite->old;
    const struct node *given = &old->nodes[index];
    struct node node = rewrite_take(rewrite, index);

    if (joins[index].is_epilogue) {
        add_joined(rewrite, &joins[index], index);
    } else if (joins[index].is_host) {
        /* Until it runs, its results can only lend their shapes. */
        EACH_ROLE (role, given->writes)
            rewrite->renamed[given->at[role]] =
                graph_fill(rewrite->graph, 0, graph_shape(old, given->at[role]));
    } else {
        /* The gate's input now has the bias in it. */
        if (node.operation->kernel == OP_GATE_BACK &&
            joins[old->values[given->at[ROLE_X]].node].is_host)
            node.shapes |= ROLE_BIT(BIAS);
        rewrite_put(rewrite, index, node);
    }
}

void pass_join_epilogues(struct graph *graph)
{
    struct use *uses = pass_find_uses(graph);
    int *gate_gradients = pass_allocate(graph, graph->value_count, sizeof *gate_gradients);
    struct join *joins = pass_allocate(graph, graph->node_count, sizeof *joins);
    struct rewrite rewrite;

    for (int i = 0; joins && i < graph->node_count; i++)
        gate_gradients[graph->nodes[i].at[ROLE_X]] +=
            graph->nodes[i].operation->kernel == OP_GATE_BACK;
    for (int i = 0; joins && i < graph->node_count; i++)
        find_join(&(struct search){graph, uses, gate_gradients, joins}, i);

    const bool begun = rewrite_begin(&rewrite, graph);
    for (int i = 0; begun && joins && i < rewrite.old.node_count && !graph->failed; i++)
        add_node(&rewrite, joins, i);
    rewrite_end(&rewrite);
    free(joins);
    free(gate_gradients);
    free(uses);
}
