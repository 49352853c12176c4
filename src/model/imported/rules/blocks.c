#include "model/imported/rules/blocks.h"

int64_t count_over(struct shape shape, unsigned axes)
{
    int64_t count = 1;

    for (int axis = 0; axis < shape.rank; axis++)
        count *= axes >> axis & 1 ? shape.extents[axis] : 1;
    return count;
}

int sum_over(struct importer *importer, int value, unsigned axes)
{
    return graph_reduce(importer->graph, value, axes, REDUCE_SUM);
}

int log_sum_exp(struct importer *importer, int value, unsigned axes)
{
    const int x = graph_widen(importer->graph, value);
    const int largest = COMPUTE("where(abs(a) < 1e38, detach(a), 0)",
                                graph_reduce(importer->graph, x, axes, REDUCE_MAX));

    return COMPUTE("log(a) + b", sum_over(importer, COMPUTE("exp(a - b)", x, largest), axes),
                   largest);
}

int unsqueezed(struct importer *importer, int value, int axis)
{
    const struct shape shape = shape_of(importer, value);

    return graph_reshape(importer->graph, value,
                         shape_insert(importer, shape, axis_of(importer, axis, shape.rank + 1), 1));
}

int squeezed(struct importer *importer, int value, int axis)
{
    const struct shape shape = shape_of(importer, value);

    return graph_reshape(importer->graph, value,
                         shape_remove(shape, axis_of(importer, axis, shape.rank)));
}

int with_rank(struct importer *importer, int value, int rank)
{
    struct shape shape = shape_of(importer, value);

    while (shape.rank < rank)
        shape = shape_insert(importer, shape, shape.rank, 1);
    return graph_reshape(importer->graph, value, shape);
}

static struct shape around(struct shape shape, int axis)
{
    return SHAPE(shape_span(&shape, 0, axis), shape.extents[axis],
                 shape_span(&shape, axis + 1, shape.rank));
}

/* A gather, or with `rows` a scatter, on the data as it lies. */
static int along(struct importer *importer, int value, int axis, int index, int64_t rows)
{
    struct graph *graph = importer->graph;
    const struct order order = graph_order(graph, value);
    const int core = graph_beneath(graph, value, order);
    const int place = (int)order.axes[axis];
    struct shape shape = shape_of(importer, core);
    const int x = graph_reshape(graph, core, around(shape, place));

    if ((rows ? rows : shape.extents[place]) > MAX_EXACT_INTEGER)
        import_refuse(importer, "an index that can be past the limit of 2^24");
    shape.extents[place] = shape_with_rank(importer, index, shape.rank, shape.rank).extents[axis];
    index = graph_broadcast(graph, graph_beneath(graph, index, order), shape);
    index = graph_reshape(graph, index, around(shape_of(importer, index), place));
    shape_of(importer, index);

    const int result = rows ? graph_scatter(graph, x, index, rows) : graph_gather(graph, x, index);
    shape.extents[place] = shape_of(importer, result).extents[1];
    return graph_permute(graph, graph_reshape(graph, result, shape), order);
}

int gather_along(struct importer *importer, int value, int axis, int index)
{
    return along(importer, value, axis, index, 0);
}

int scatter_along(struct importer *importer, int value, int axis, int index, int64_t rows)
{
    return along(importer, value, axis, index, rows);
}

int take(struct importer *importer, int value, int axis, int index)
{
    const struct shape own = shape_of(importer, index);
    struct shape shape = shape_of(importer, value);
    struct shape line = {shape.rank, {1, 1, 1, 1, 1, 1, 1, 1}};

    line.extents[axis] = shape_count(&own);
    shape = shape_remove(shape, axis);
    for (int i = 0; i < own.rank; i++)
        shape = shape_insert(importer, shape, axis + i, own.extents[i]);
    return graph_reshape(
        importer->graph,
        gather_along(importer, value, axis, graph_reshape(importer->graph, index, line)), shape);
}

struct order order_of_rows(struct importer *importer, int value)
{
    const int last = shape_with_rank(importer, value, 1, MAX_RANK).rank - 1;
    const struct order order = graph_order(importer->graph, value);

    return order.axes[last] == last ? order : graph_order(importer->graph, 0);
}

int linear(struct importer *importer, int x, int weight, int bias)
{
    struct graph *graph = importer->graph;
    const struct order order = order_of_rows(importer, x);
    struct node node = {&linear_operation, .at[ROLE_X] = graph_beneath(graph, x, order)};

    shape_with_rank(importer, weight, 2, 2);
    node.at[ROLE_WEIGHT] = weight;

    /* A weight that lies transposed, as in x @ w, is read as it lies. */
    if (graph_maker(graph, weight, &permute_operation)) {
        struct shape shape = shape_of(importer, node.at[ROLE_X]);

        shape.extents[shape.rank - 1] = shape_of(importer, weight).extents[0];
        node.operation = &linear_data_operation;
        node.shapes = ROLE_BIT(X);
        node.at[ROLE_DY] = node.at[ROLE_X];
        node.at[ROLE_X] = graph_fill(graph, 0, shape);
        node.at[ROLE_WEIGHT] = graph_permute(graph, weight, ORDER(1, 0));
    }

    const int y = graph_add(graph, &node);
    if (bias && rank_of(importer, bias) == 1)
        return graph_permute(graph, COMPUTE("a + b", y, bias), order);
    return COMPUTE("a + b", graph_permute(graph, y, order), bias ? bias : NUMBER(0));
}

/* The kernel numbers its masks by sample, so any other tensor is given to it as one sample. */
int dropout(struct importer *importer, int value, double probability)
{
    struct graph *graph = importer->graph;
    const struct order order = graph_order(graph, value);
    const int core = graph_beneath(graph, value, order);
    const struct shape shape = shape_of(importer, core);
    const bool by_sample = shape.rank > 1 && shape.extents[0] == importer->samples;

    if (!(probability >= 0 && probability <= 1))
        import_refuse(importer, "a probability of %g", probability);
    if (probability == 0 || importer->derives || importer->derandomizes)
        return value;
    if (probability > 0.999 || !importer->training)
        return COMPUTE("where(b < c, 0, a * d)", value,
                       graph_random(graph, shape_of(importer, value), importer->streams++),
                       NUMBER(probability), NUMBER(probability < 1 ? 1 / (1 - probability) : 0));

    struct node node = {&dropout_operation, .probability = (float)probability,
                        .stream = importer->streams++};
    node.at[ROLE_X] =
        graph_reshape(graph, core, by_sample ? shape : shape_insert(importer, shape, 0, 1));
    node.at[ROLE_CONTROLS] = graph_controls(graph);
    return graph_permute(graph, graph_reshape(graph, graph_add(graph, &node), shape), order);
}
