#include "graph/ops/kernels.h"
#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

#include <stdlib.h>
#include <string.h>

/* A node and those after it that are fused into it. It runs in the place of its last node. */
struct group {
    bool claimed; /* this node is in a group */
    bool ends;    /* the rest is filled in for a group's last node alone */
    int first;
    int x; /* the values that its kernel takes */
    int bias;
    int skip;
    bool relu, pool, gates;
    enum op_gate gate;
};

struct search {
    const struct graph *graph;
    const struct use *uses;
    struct group *groups;
    struct group group;
    int value; /* the group's result so far */
    int last;
    int limit; /* the first node that needs another of its results */
};

/* The fp32 vector that the value repeats for each pixel, or 0. */
static int bias_of(const struct graph *graph, int value)
{
    const struct view view = graph->values[value].view;
    const int64_t channels = view.shape.extents[view.shape.rank - 1];
    const struct node *node = graph_maker(graph, value, &slice_operation);

    node = graph_maker(graph, node ? node->at[ROLE_X] : value, &broadcast_operation);
    if (!node || view.element != ELEMENT_F32 || graph_is_constant(graph, value))
        return 0;

    const struct shape shape = graph_shape(graph, node->at[ROLE_X]);
    return shape.rank > 0 && shape.extents[shape.rank - 1] == channels &&
                   shape_count(&shape) == channels
               ? node->at[ROLE_X]
               : 0;
}

/* The node that comes next: the first of a group of maps, or else the one user of its result. */
static const struct node *next_of(const struct search *search)
{
    const struct use use = search->uses[search->value];
    const int next = search->last == NONE ? search->group.first : use.first;

    if ((search->last != NONE && use.count != 1) || search->groups[next].claimed ||
        next >= search->limit)
        return NULL;
    return &search->graph->nodes[next];
}

static bool claim(struct search *search, const struct node *node)
{
    search->last = (int)(node - search->graph->nodes);
    search->value = node->at[node->writes & ROLE_BIT(Y) ? ROLE_Y : ROLE_DX];
    return search->groups[search->last].claimed = true;
}

static const struct node *next_map(const struct search *search, enum function function)
{
    const struct node *node = next_of(search);

    return node && node->operation == &map_operation && node->function == function ? node : NULL;
}

static bool absorb(struct search *search, enum function function)
{
    const struct node *node = next_map(search, function);

    return node && claim(search, node);
}

/* Gives what the next node adds, if that is a bias, or else if it is a whole activation. */
static int absorb_sum(struct search *search, bool of_bias)
{
    const struct graph *graph = search->graph;
    const struct node *node = next_map(search, FUNCTION_ADD);

    if (!node)
        return 0;

    const int other = node->at[ROLE_ARGUMENT + (node->at[ROLE_ARGUMENT] == search->value)];
    const int bias = bias_of(graph, other);
    const int term = of_bias                                                    ? bias
                     : !bias && graph_is_dense(graph, other, graph->activation) ? other
                                                                                : 0;

    return term && claim(search, node) ? term : 0;
}

static bool absorb_pool(struct search *search)
{
    const struct node *node = next_of(search);
    const struct window plain = window_square(2, 2, 0);

    return node && node->operation == &max_pool_operation &&
           memcmp(&node->window, &plain, sizeof plain) == 0 && claim(search, node);
}

static void find_group(struct search search, int first)
{
    const struct graph *graph = search.graph;
    const struct node *node = &graph->nodes[first];
    const enum op_kind kernel = node->operation->kernel;
    const bool norm = kernel == OP_NORM;
    struct group *group = &search.group;

    *group = (struct group){.claimed = true, .ends = true, .first = first};
    search.value = node->at[ROLE_ARGUMENT];
    if (norm || (kernel >= OP_CONVOLUTION && kernel <= OP_LINEAR_WEIGHTS))
        claim(&search, node);
    else if (kernel != OP_MAP || !graph_is_dense(graph, search.value, graph->activation) ||
             graph_shape(graph, search.value).rank < 2)
        return;

    group->x = search.value;
    EACH_ROLE (role, norm ? node->writes & ~ROLE_BIT(Y) : 0) {
        if (search.uses[node->at[role]].count > 0)
            search.limit = MIN_OF(search.limit, search.uses[node->at[role]].first);
    }

    if (!norm) {
        group->bias = absorb_sum(&search, true);
        group->gate = absorb(&search, FUNCTION_GELU)        ? GATE_GELU
                      : absorb(&search, FUNCTION_GELU_TANH) ? GATE_GELU_TANH
                                                            : GATE_SILU;
        group->gates = group->gate != GATE_SILU || absorb(&search, FUNCTION_SILU);
    } else if (graph->for_cpu) {
        group->gates = absorb(&search, FUNCTION_SILU);
    }
    if (!group->gates) {
        group->skip = absorb_sum(&search, false);
        group->relu = absorb(&search, FUNCTION_RELU);
        group->pool = norm && !group->skip && absorb_pool(&search);
    }
    if (search.last != NONE)
        search.groups[search.last] = *group;
}

static void add_group(struct rewrite *rewrite, const struct group *group, int last)
{
    struct graph *graph = rewrite->graph;
    struct node head = rewrite_take(rewrite, group->first);
    const bool norm = head.operation == &norm_operation;
    const int bias = rewrite->renamed[group->bias];
    int skip = rewrite->renamed[group->skip];

    /* This comes before the product, so the skip's gradient is summed after the product's. */
    if (skip && !norm)
        skip = graph_alias(graph, skip, graph_shape(graph, skip));
    if (norm) {
        head.at[ROLE_SKIP] = skip;
        head.relu = group->relu;
        head.silu = group->gates;
        head.pool = group->pool;
    }
    if (head.operation != &map_operation)
        rewrite_put(rewrite, group->first, head);

    int result = rewrite->renamed[group->x];
    if (!norm && (bias || skip || group->relu || group->gates))
        result = graph_add(
            graph, &(struct node){group->gates ? &gate_operation : &activate_operation,
                                  .at = {[ROLE_X] = result, [ROLE_SKIP] = skip, [ROLE_BIAS] = bias},
                                  .relu = group->relu, .gate = group->gate});
    if (last != group->first || head.operation == &map_operation)
        rewrite->renamed[rewrite->old.nodes[last].at[ROLE_Y]] = result;
}

void pass_fuse(struct graph *graph)
{
    struct use *uses = pass_find_uses(graph);
    struct group *groups = pass_allocate(graph, graph->node_count, sizeof *groups);
    struct rewrite rewrite;

    for (int i = 0; groups && i < graph->node_count; i++) {
        if (!groups[i].claimed)
            find_group((struct search){graph, uses, groups, .last = NONE, .limit = MAX_NODES}, i);
    }

    const bool begun = rewrite_begin(&rewrite, graph);
    for (int i = 0; begun && groups && i < rewrite.old.node_count; i++) {
        if (groups[i].ends)
            add_group(&rewrite, &groups[i], i);
        else if (!groups[i].claimed)
            rewrite_put(&rewrite, i, rewrite_take(&rewrite, i));
    }
    rewrite_end(&rewrite);
    free(groups);
    free(uses);
}
