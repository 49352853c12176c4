#include "graph/graph.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ELEMENTS 0x1p40

struct graph *graph_create(enum precision precision, struct error *error)
{
    struct graph *graph = memory_allocate(1, sizeof *graph, error);

    if (!graph || memory_reserve(&graph->values, &graph->value_capacity, 1, sizeof *graph->values,
                                 error) < 0) {
        free(graph);
        return NULL;
    }
    graph->values[graph->value_count++] = (struct value){0};
    graph->activation = precision_element(precision);
    graph->layer = "";
    graph->error = error;
    return graph;
}

void graph_destroy(struct graph *graph)
{
    if (!graph)
        return;
    free(graph->values);
    free(graph->nodes);
    free(graph);
}

int graph_fail(struct graph *graph, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (!graph->failed)
        error_describe(graph->error, STINT_BAD_INPUT, "%s", message);
    graph->failed = true;
    return 0;
}

static bool is_within_limits(struct graph *graph, struct shape shape)
{
    double count = 1;

    for (int axis = 0; axis < shape.rank; axis++) {
        count *= (double)shape.extents[axis];
        if (shape.extents[axis] < 1 || shape.extents[axis] > INT32_MAX || count > MAX_ELEMENTS)
            return graph_fail(graph,
                              "a tensor of shape %s is empty, or past the limit of 2^40 "
                              "values and 2^31 along an axis",
                              shape_text(shape).text);
    }
    return true;
}

int graph_view_result(struct graph *graph, struct node *node, enum op_role role, int of,
                      struct view view, int64_t start)
{
    const struct value whole = graph->values[of];

    graph->failed = graph->failed || !is_within_limits(graph, view.shape) ||
                    memory_reserve(&graph->values, &graph->value_capacity,
                                   (size_t)graph->value_count + 1, sizeof whole, graph->error) < 0;
    if (graph->failed)
        return 0;

    graph->values[graph->value_count] = (struct value){.view = view,
                                                       .node = graph->node_count,
                                                       .base = of ? whole.base : graph->value_count,
                                                       .start = whole.start + start};
    node->writes |= UINT64_C(1) << role;
    return node->at[role] = graph->value_count++;
}

int graph_result(struct graph *graph, struct node *node, enum op_role role, enum element element,
                 struct shape shape)
{
    return is_within_limits(graph, shape)
               ? graph_view_result(graph, node, role, 0, view_dense(element, shape), 0)
               : 0;
}

int graph_result_or_sum(struct graph *graph, struct node *node, enum op_role role,
                        enum element element, struct shape shape)
{
    return node->adds ? graph_view_result(graph, node, role, node->at[ROLE_ARGUMENT],
                                          view_dense(element, shape), 0)
                      : graph_result(graph, node, role, element, shape);
}

int graph_append(struct graph *graph, struct node *node)
{
    bool needs_gradient = false;

    EACH_ROLE (role, node->writes)
        node->at[role] = 0;
    node->reads = node->writes = 0;
    for (int role = 0; role < ROLE_COUNT; role++)
        node->reads |= (uint64_t)(node->at[role] != 0) << role & ~node->shapes;

    if (graph->node_count == MAX_NODES)
        graph_fail(graph, "the graph is past the limit of %d nodes, gradients included", MAX_NODES);
    if (!graph->failed)
        node->operation->shape(graph, node);
    graph->failed = graph->failed ||
                    memory_reserve(&graph->nodes, &graph->node_capacity,
                                   (size_t)graph->node_count + 1, sizeof *node, graph->error) < 0;
    if (graph->failed)
        return 0;

    const int result = node->at[node->writes & ROLE_BIT(Y) ? ROLE_Y : ROLE_DX];
    EACH_ROLE (role, node->reads)
        needs_gradient |= graph->values[node->at[role]].needs_gradient;
    if (result && needs_gradient && node->operation->gradient && !node->detaches)
        graph->values[result].needs_gradient = true;

    node->layer = graph->layer;
    node->backward = graph->backward;
    graph->nodes[graph->node_count++] = *node;
    return result;
}

bool shape_equal(struct shape first, struct shape second)
{
    return first.rank == second.rank &&
           memcmp(first.extents, second.extents, (size_t)first.rank * sizeof(int64_t)) == 0;
}

struct shape_text shape_text(struct shape shape)
{
    struct shape_text text = {"["};
    int length = 1;

    for (int axis = 0; axis < shape.rank; axis++)
        length += snprintf(text.text + length, sizeof text.text - (size_t)length, "%s%" PRId64,
                           axis > 0 ? ", " : "", shape.extents[axis]);
    text.text[length] = ']';
    return text;
}
