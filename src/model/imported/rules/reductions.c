/* Sums, means, extremes, norms, softmax and sorting. */
#include "model/imported/rules/blocks.h"

#include <math.h>

enum {
    MAX_SORTED = 4096 /* as each element is compared with each */
};

/* All of them, if the node names none. */
static unsigned axes_of(struct importer *importer, int value)
{
    const struct shape listed = integers_argument(importer, "dim");
    const int rank = rank_of(importer, value);
    unsigned axes = listed.rank > 0 ? 0 : axes_from(0, rank);

    for (int i = 0; i < listed.rank; i++)
        axes |= 1U << axis_of(importer, listed.extents[i], MAX_OF(rank, 1));
    return axes;
}

static int finished(struct importer *importer, int value, unsigned axes)
{
    struct shape shape = shape_of(importer, value);

    if (number_argument(importer, "keepdim", 0) != 0)
        return value;
    for (int axis = shape.rank - 1; axis >= 0; axis--)
        shape = axes >> axis & 1 ? shape_remove(shape, axis) : shape;
    return graph_reshape(importer->graph, value, shape);
}

static int largest_over(struct importer *importer, int value, unsigned axes, bool smallest)
{
    const char *sign = smallest ? "-a" : "a";

    return COMPUTE(sign, graph_reduce(importer->graph, COMPUTE(sign, value), axes, REDUCE_MAX));
}

static int reduce(struct importer *importer)
{
    const int x = input_of(importer);
    const unsigned axes = axes_of(importer, x);
    int y;

    if (is_op(importer, "sum"))
        y = sum_over(importer, x, axes);
    else if (is_op(importer, "mean"))
        y = graph_mean(importer->graph, x, axes);
    else if (is_op(importer, "logsumexp"))
        y = log_sum_exp(importer, x, axes);
    else
        y = largest_over(importer, is_op(importer, "any|all") ? COMPUTE("unequal(a, 0)", x) : x,
                         axes, is_op(importer, "amin|min|all"));
    return finished(importer, y, axes);
}

/* Halves each axis until one place is left. */
static int product(struct importer *importer)
{
    struct graph *graph = importer->graph;
    int x = input_of(importer);
    const unsigned axes = axes_of(importer, x);

    for (int axis = 0; axis < rank_of(importer, x); axis++) {
        for (int64_t left = shape_of(importer, x).extents[axis]; axes >> axis & 1 && left > 1;
             left = (left + 1) / 2) {
            int64_t after[MAX_RANK] = {0};
            const int64_t half = (left + 1) / 2;

            after[axis] = left % 2;
            x = graph_pad(importer->graph, x, (int64_t[MAX_RANK]){0}, after, NUMBER(1));
            x = COMPUTE("a * b", graph_narrow(graph, x, axis, 0, half),
                        graph_narrow(graph, x, axis, half, half));
        }
    }
    return finished(importer, x, axes);
}

/* Along an axis, the gradient goes to the first extreme alone. */
static int extreme(struct importer *importer)
{
    const bool smallest = is_op(importer, "min|argmin");
    int x = input_of(importer);

    if (argument(importer, "other"))
        return COMPUTE(smallest ? "minimum(a, b)" : "maximum(a, b)", x,
                       value_argument(importer, "other"));
    if (!argument(importer, "dim") && is_op(importer, "max|min"))
        return reduce(importer);
    if (!argument(importer, "dim"))
        x = graph_reshape(importer->graph, x, SHAPE(graph_count(importer->graph, x)));

    const int axis = axis_of(importer, integer_argument(importer, "dim", 0), rank_of(importer, x));
    const int place = shape_of(importer, x).extents[axis] == 1
                          ? graph_fill(importer->graph, 0, shape_of(importer, x))
                          : graph_reduce(importer->graph, COMPUTE(smallest ? "-a" : "a", x),
                                         1U << axis, REDUCE_ARGMAX);
    if (is_op(importer, "argmax|argmin"))
        return finished(importer, place, 1U << axis);
    bind_value(importer, 1, finished(importer, place, 1U << axis));
    return finished(importer, gather_along(importer, x, axis, place), 1U << axis);
}

static int variance(struct importer *importer)
{
    const int x = graph_widen(importer->graph, input_of(importer));
    const unsigned axes = axes_of(importer, x);
    const double count = (double)count_over(shape_of(importer, x), axes) -
                         number_argument(importer, "correction|unbiased", 1);
    const int mean = graph_mean(importer->graph, x, axes);
    const int gap = COMPUTE("a - b", x, mean);
    const int spread =
        COMPUTE("a / b", sum_over(importer, COMPUTE("a * a", gap), axes), NUMBER(fmax(count, 0)));

    bind_value(importer, 1, finished(importer, mean, axes));
    return finished(
        importer,
        is_op(importer, "std|std_mean") ? graph_safe_root(importer->graph, spread) : spread, axes);
}

static int norm_over(struct importer *importer, int value, unsigned axes, double order)
{
    const int x = graph_widen(importer->graph, value);

    if (order == 2)
        return graph_safe_root(importer->graph, sum_over(importer, COMPUTE("a * a", x), axes));
    if (isinf(order))
        return largest_over(importer, COMPUTE("abs(a)", x), axes, order < 0);
    if (order == 0 || order == 1)
        return sum_over(importer, COMPUTE(order == 0 ? "unequal(a, 0)" : "abs(a)", x), axes);
    return COMPUTE("pow(a, 1 / b)",
                   sum_over(importer, COMPUTE("pow(abs(a), b)", x, NUMBER(order)), axes),
                   NUMBER(order));
}

static int norm(struct importer *importer)
{
    const int x = input_of(importer);
    const unsigned axes = axes_of(importer, x);

    if (is_op(importer, "linalg_norm") && argument(importer, "ord") && (axes & (axes - 1)))
        import_refuse(importer, "a matrix norm");
    return finished(importer, norm_over(importer, x, axes, number_argument(importer, "ord|p", 2)),
                    axes);
}

static int cosine_similarity(struct importer *importer)
{
    int sides[] = {input_of(importer), value_argument(importer, "x2")};
    const struct shape shape = graph_common_shape(importer->graph, sides, 2);
    const unsigned axes = 1U << axis_of(importer, integer_argument(importer, "dim", 1), shape.rank);

    for (int i = 0; i < 2; i++) {
        const int side = graph_broadcast(importer->graph, sides[i], shape);

        sides[i] = COMPUTE("a / maximum(b, c)", side, norm_over(importer, side, axes, 2),
                           NUMBER(number_argument(importer, "eps", 1e-8)));
    }
    return finished(importer, sum_over(importer, COMPUTE("a * b", sides[0], sides[1]), axes), axes);
}

static int along_one(struct importer *importer)
{
    struct graph *graph = importer->graph;
    const int x = input_of(importer);
    const int axis = axis_of(importer, integer_argument(importer, "dim", -1), rank_of(importer, x));

    if (is_op(importer, "cumsum"))
        return graph_cumsum(graph, x, axis);
    if (is_op(importer, "log_softmax|_log_softmax"))
        return COMPUTE("a - b", graph_widen(importer->graph, x),
                       log_sum_exp(importer, x, 1U << axis));

    const int rows = move_axis(importer, x, axis, -1);
    const struct order order = order_of_rows(importer, rows);
    const int y =
        graph_softmax(graph, graph_beneath(graph, rows, order), is_op(importer, "_safe_softmax"));
    return move_axis(importer, graph_permute(graph, y, order), -1, axis);
}

/* An element's place is the number of those that come before it. Equal ones keep their order. */
static int sort(struct importer *importer)
{
    const int x = input_of(importer);
    const int axis = axis_of(importer, integer_argument(importer, "dim", -1), rank_of(importer, x));
    const bool descends =
        number_argument(importer, "descending|largest", is_op(importer, "topk")) != 0;
    const int rows = move_axis(importer, x, axis, -1);
    const struct shape shape = shape_of(importer, rows);
    const int last = shape.rank - 1;
    const int64_t count = shape.extents[last];

    if (count > MAX_SORTED)
        import_refuse(importer, "an axis that is longer than the limit of %d", MAX_SORTED);

    const int before =
        COMPUTE(descends ? "(b > a) + equal(a, b) * (d < c)" : "(b < a) + equal(a, b) * (d < c)",
                unsqueezed(importer, rows, -1), unsqueezed(importer, rows, -2),
                count_up(importer, count, 2), count_up(importer, count, 1));
    const int places = squeezed(importer, sum_over(importer, before, 1U << shape.rank), -1);
    int index = scatter_along(importer,
                              graph_broadcast(importer->graph, count_up(importer, count, 1), shape),
                              last, places, count);

    index = graph_narrow(importer->graph, index, last, 0, integer_argument(importer, "k", count));
    index = move_axis(importer, index, -1, axis);
    bind_value(importer, 1, index);
    return is_op(importer, "argsort") ? index : gather_along(importer, x, axis, index);
}

const struct rule reduction_rules[] = {
    {"sum|mean|logsumexp|amax|amin|any|all", reduce},
    {"prod", product},
    {"max|min|argmax|argmin", extreme},
    {"var|std|var_mean|std_mean", variance},
    {"linalg_vector_norm|linalg_norm|norm|frobenius_norm", norm},
    {"cosine_similarity", cosine_similarity},
    {"cumsum|softmax|_softmax|_safe_softmax|log_softmax|_log_softmax", along_one},
    {"sort|argsort|topk", sort},
    {0},
};
