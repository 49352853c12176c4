#include "graph/ops/elementwise.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

#include <stdlib.h>

/* What a node takes of a map, with all that is inlined in it. */
struct load {
    int steps;
    int arguments;
    int constants;
};

/* The map that makes all of a reduction's X for nothing else, or NONE. */
static int map_within(const struct graph *graph, const struct use *uses,
                      const struct node *reduction)
{
    int value = reduction->at[ROLE_X];

    for (const struct node *view; uses[value].count == 1; value = view->at[ROLE_X]) {
        const struct node *map = graph_maker(graph, value, &map_operation);

        if (map)
            return map->accumulates ? NONE : graph->values[value].node;
        view = graph_maker(graph, value, &reshape_operation);
        if (!view)
            break;
    }
    return NONE;
}

/* A sum of gradients is rounded to its type at each term, so it is never inlined itself. */
void pass_chain(struct graph *graph)
{
    struct use *uses = pass_find_uses(graph);
    struct load *loads = pass_allocate(graph, graph->node_count, sizeof *loads);

    for (int i = 0; uses && loads && i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        const bool inserts = node->operation == &insert_operation;
        const uint64_t roles = inserts                             ? ROLE_BIT(ARGUMENT)
                               : node->operation == &map_operation ? node->reads
                                                                   : 0;
        struct load load = {1, inserts, 0};

        EACH_ROLE (role, roles)
            ++*(graph_is_constant(graph, node->at[role]) ? &load.constants : &load.arguments);
        EACH_ROLE (role, roles) {
            const int maker = graph->values[node->at[role]].node;
            struct node *input = &graph->nodes[maker];
            const struct load both = {load.steps + loads[maker].steps,
                                      load.arguments - 1 + loads[maker].arguments,
                                      load.constants + loads[maker].constants};

            if (input->operation == &map_operation && !input->accumulates &&
                uses[node->at[role]].count == 1 && both.steps <= MAP_MAX_STEPS &&
                both.arguments <= OP_MAX_ARGUMENTS && both.constants <= MAP_MAX_CONSTANTS) {
                input->inlined = true;
                load = both;
            }
        }
        loads[i] = load;

        const int map = graph->for_cpu && node->operation == &reduce_operation
                            ? map_within(graph, uses, node)
                            : NONE;
        if (map != NONE && loads[map].arguments > 0)
            graph->nodes[map].inlined = true;
    }
    free(loads);
    free(uses);
}
