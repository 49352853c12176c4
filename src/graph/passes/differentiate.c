#include "graph/ops/language.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

#include <stdlib.h>

/* A slice's gradient is its part among zeros, so it is added to the sum where it belongs. Else a
 * sequence that is taken a step at a time would cost the square of its length. */
static int accumulate(struct graph *graph, int sum, int part, enum element element)
{
    const struct node *insert = graph_maker(graph, part, &insert_operation);
    struct node node = {&map_operation, .at = {[ROLE_ARGUMENT] = part, sum},
                        .function = FUNCTION_ADD};
    const int tied = graph_add_to_output_layer(graph, sum, part);

    if (tied)
        return tied;
    if (insert && graph_is_constant(graph, insert->at[ROLE_X]) &&
        graph_constant(graph, insert->at[ROLE_X]) == 0) {
        node = *insert;
        node.at[ROLE_X] = sum;
    }
    node.accumulates = true;
    node.element = element;
    return graph_append(graph, &node);
}

static void contribute(struct graph *graph, int *sums, int value, int part)
{
    if (part && graph->values[value].needs_gradient)
        sums[value] =
            sums[value] ? accumulate(graph, sums[value], part, graph_element(graph, value)) : part;
}

void pass_differentiate(struct graph *graph, bool wanted)
{
    int *sums = pass_allocate(graph, graph->value_count, sizeof *sums);

    graph->backward = true;
    for (int i = graph->node_count - 1; sums && i >= 0 && !graph->failed; i--) {
        const struct node node = graph->nodes[i];
        const int dy = sums[node.at[node.writes & ROLE_BIT(Y) ? ROLE_Y : ROLE_DX]];
        int gradients[ROLE_COUNT] = {0};

        graph->layer = node.layer;
        if (node.operation == &seed_operation) {
            gradients[ROLE_X] = wanted ? node.at[ROLE_DY] : 0;
            graph->nodes[i] = (struct node){&constant_operation, node.layer};
        } else if (dy) {
            node.operation->gradient(graph, &node, dy, gradients);
        }
        EACH_ROLE (role, node.reads)
            contribute(graph, sums, node.at[role], gradients[role]);
    }
    free(sums);
}
