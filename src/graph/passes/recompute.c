#include "graph/ops/kernels.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

#include <stdlib.h>
#include <string.h>

struct origin {
    bool normalised; /* a batch norm's gradient reads it as X */
    bool leaves;     /* the forward pass reads it outside its block */
    bool repeatable;
    int again; /* in the new graph, once it has been made again */
};

/* How much of a layer's name is that of its block; 0 if it lies in none. */
static size_t block_length(const char *layer)
{
    for (const char *part = layer;; part++) {
        const size_t length = strcspn(part, ".");

        if (length > 0 && strspn(part, "0123456789") == length)
            return (size_t)(part - layer) + length;
        part += length;
        if (!*part)
            return 0;
    }
}

static bool share_a_block(const struct node *first, const struct node *second)
{
    const size_t length = block_length(first->layer);

    return length == block_length(second->layer) &&
           strncmp(first->layer, second->layer, length) == 0;
}

static bool is_repeated_in_blocks(const struct node *node, enum recomputation extent)
{
    const struct operation *operation = node->operation;

    if (node->backward || block_length(node->layer) == 0 || operation == &norm_operation ||
        (operation->kernel == OP_KINDS && operation != &insert_operation))
        return false;
    return extent == RECOMPUTE_BLOCKS ||
           (extent == RECOMPUTE_POINTWISE &&
            (operation == &map_operation || operation == &gate_operation ||
             operation == &layer_norm_operation));
}

/* A batch norm's output that is pooled is small, and one whose input is not kept would save
 * nothing. */
static void find_origins(const struct graph *graph, enum recomputation extent,
                         struct origin *origins)
{
    for (const struct node *node = graph->nodes + graph->node_count; node-- > graph->nodes;) {
        if (node->operation->kernel == OP_NORM_BACK)
            origins[node->at[ROLE_X]].normalised = true;
        else if (node->operation == &norm_operation && !node->pool)
            origins[node->at[ROLE_Y]].repeatable = origins[node->at[ROLE_X]].normalised;

        EACH_ROLE (role, is_repeated_in_blocks(node, extent) ? node->writes : 0)
            origins[node->at[role]].repeatable = !origins[node->at[role]].leaves;
        EACH_ROLE (role, node->backward ? 0 : node->reads) {
            const int base = graph->values[node->at[role]].base;

            origins[base].leaves |= !share_a_block(node, &graph->nodes[graph->values[base].node]);
        }
    }
}

/* The node that makes one of its inputs that is yet to be made again, or NONE. */
static int first_missing(const struct graph *old, const struct origin *origins, int index)
{
    EACH_ROLE (role, old->nodes[index].reads) {
        const int input = old->nodes[index].at[role];

        if (!origins[input].again && origins[old->values[input].base].repeatable)
            return old->values[input].node;
    }
    return NONE;
}

static struct node take_with_repeats(struct rewrite *rewrite, const struct origin *origins,
                                     int index)
{
    const struct node *old = &rewrite->old.nodes[index];
    struct node node = rewrite_take(rewrite, index);

    EACH_ROLE (role, old->reads)
        node.at[role] = origins[old->at[role]].again ? origins[old->at[role]].again : node.at[role];
    return node;
}

/* A batch norm reads what it saved the first time. */
static void repeat(struct rewrite *rewrite, struct origin *origins, int index)
{
    const struct node *old = &rewrite->old.nodes[index];
    struct node node = take_with_repeats(rewrite, origins, index);

    if (node.operation == &norm_operation) {
        node.repeats = true;
        node.writes &= ~ROLE_BIT(SAVED);
    }
    rewrite->graph->backward = true;
    graph_append(rewrite->graph, &node);
    EACH_ROLE (role, node.operation == &norm_operation ? ROLE_BIT(Y) : old->writes)
        origins[old->at[role]].again = node.at[role];
}

/* Adds the nodes that make the inputs of that one again, each after its own. */
static void repeat_inputs(struct rewrite *rewrite, struct origin *origins, int *stack, int index)
{
    int depth = 0;

    for (stack[0] = index; !rewrite->graph->failed;) {
        const int missing = first_missing(&rewrite->old, origins, stack[depth]);

        if (missing != NONE)
            stack[++depth] = missing;
        else if (depth > 0)
            repeat(rewrite, origins, stack[depth--]);
        else
            return;
    }
}

void pass_recompute(struct graph *graph, enum recomputation extent)
{
    struct origin *origins = pass_allocate(graph, graph->value_count, sizeof *origins);
    int *stack = pass_allocate(graph, graph->node_count, sizeof *stack);
    struct rewrite rewrite;

    if (origins)
        find_origins(graph, extent, origins);

    const bool begun = rewrite_begin(&rewrite, graph);
    for (int i = 0; begun && origins && stack && i < rewrite.old.node_count; i++) {
        if (rewrite.old.nodes[i].backward)
            repeat_inputs(&rewrite, origins, stack, i);
        rewrite_put(&rewrite, i,
                    rewrite.old.nodes[i].backward ? take_with_repeats(&rewrite, origins, i)
                                                  : rewrite_take(&rewrite, i));
    }
    rewrite_end(&rewrite);
    free(stack);
    free(origins);
}
