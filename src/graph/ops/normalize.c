#include "graph/ops/normalize.h"

#include "graph/ops/formula.h"

int graph_mean(struct graph *graph, int value, unsigned axes)
{
    const int sum = graph_reduce(graph, value, axes, REDUCE_SUM);
    const int64_t count = graph_count(graph, value) / graph_count(graph, sum);

    return FORMULA("a / b", sum, graph_scalar(graph, (double)count));
}

/* A moment that is repeated in memory up to the shape `spread`, if that has any axes. */
static int repeated(struct graph *graph, int moment, struct shape spread)
{
    return spread.rank > 0 ? graph_copy(graph, graph_broadcast(graph, moment, spread), ELEMENT_F32)
                           : moment;
}

static struct moments normalise(struct graph *graph, int value, unsigned axes, double epsilon,
                                struct shape spread)
{
    const int x = graph_widen(graph, value);
    const int mean = graph_mean(graph, x, axes);
    const int gap = FORMULA("a - b", x, repeated(graph, mean, spread));
    const int variance = graph_mean(graph, FORMULA("a * a", gap), axes);
    const int factor = FORMULA("rsqrt(a + b)", variance, graph_scalar(graph, epsilon));

    return (struct moments){FORMULA("a * b", gap, repeated(graph, factor, spread)), mean, variance};
}

struct moments graph_normalise(struct graph *graph, int value, unsigned axes, double epsilon)
{
    return normalise(graph, value, axes, epsilon, (struct shape){0});
}

/* Where the channels lie last, each gets its own copy of its group's moments. Else the innermost
 * loop of every pass would be as short as a group. */
int graph_normalise_groups(struct graph *graph, int value, int64_t groups, double epsilon)
{
    const struct shape shape = graph_shape(graph, value);
    const int64_t members = shape.extents[1] / groups;
    const int grouped = graph_reshape(
        graph, value, SHAPE(shape.extents[0], groups, members, shape_span(&shape, 2, shape.rank)));
    const bool spreads = groups > 1 && members > 1 && graph_order(graph, grouped).axes[2] == 3;
    const struct shape spread =
        spreads ? SHAPE(shape.extents[0], groups, members, 1) : (struct shape){0};

    return graph_reshape(
        graph, normalise(graph, grouped, 1U << 2 | 1U << 3, epsilon, spread).normalised, shape);
}
