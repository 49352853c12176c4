#include "graph/ops/kernels.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

#include <stdlib.h>

enum {
    BYTES_OF_A_MASK = 16 /* of Y, for each byte of MASK */
};

/* For a batch norm's Y. */
struct masking {
    bool is_wanted;
    int mask; /* in the new graph */
};

static int64_t packs_in(const struct graph *graph, int64_t count)
{
    const int64_t bytes = count * (int64_t)element_bytes(graph->activation);

    return bytes % BYTES_OF_A_MASK == 0 ? bytes / BYTES_OF_A_MASK : 0;
}

static void masked_shape(struct graph *graph, struct node *node)
{
    struct shape shape = graph_shape(graph, node->at[ROLE_X]);

    norm_operation.shape(graph, node);
    shape.extents[shape.rank - 1] = packs_in(graph, shape.extents[shape.rank - 1]);
    graph_result(graph, node, ROLE_MASK, ELEMENT_U8, shape);
}

static bool wants_mask(const struct graph *graph, const struct node *node)
{
    const struct shape shape = graph_shape(graph, node->at[ROLE_Y]);

    return node->operation->kernel == OP_NORM_BACK && node->reads & ROLE_BIT(Y) && !node->pool &&
           graph_maker(graph, node->at[ROLE_Y], &norm_operation) &&
           packs_in(graph, shape.extents[shape.rank - 1]) > 0;
}

static void add_node(struct rewrite *rewrite, struct masking *maskings, int index)
{
    static const struct operation masked_norm = {OP_NORM, masked_shape};
    const struct graph *graph = rewrite->graph;
    const struct node *given = &rewrite->old.nodes[index];
    struct masking *masking = &maskings[given->at[ROLE_Y]];
    struct node node = rewrite_take(rewrite, index);

    if (given->operation == &norm_operation && masking->is_wanted)
        node.operation = &masked_norm;
    if (wants_mask(&rewrite->old, given)) {
        node.at[ROLE_MASK] = masking->mask;
        node.shapes = (node.shapes | ROLE_BIT(Y)) & ~ROLE_BIT(MASK);
    }
    rewrite_put(rewrite, index, node);
    if (node.operation == &masked_norm && !graph->failed)
        masking->mask = graph->nodes[graph->node_count - 1].at[ROLE_MASK];
}

void pass_mask_relus(struct graph *graph)
{
    struct masking *maskings = pass_allocate(graph, graph->value_count, sizeof *maskings);
    struct rewrite rewrite;

    for (int i = 0; maskings && i < graph->node_count; i++)
        maskings[graph->nodes[i].at[ROLE_Y]].is_wanted |= wants_mask(graph, &graph->nodes[i]);

    const bool begun = rewrite_begin(&rewrite, graph);
    for (int i = 0; begun && maskings && i < rewrite.old.node_count; i++)
        add_node(&rewrite, maskings, i);
    rewrite_end(&rewrite);
    free(maskings);
}
