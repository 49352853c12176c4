#include "graph/ops/generic.h"

/* Floats hold every whole number up to this. */
#define MAX_ROWS (1 << 24)

static void matmul_shape(struct graph *graph, struct node *node)
{
    const struct shape right = graph_shape(graph, node->at[ROLE_ARGUMENT + 1]);
    struct shape shape = graph_shape(graph, node->at[ROLE_ARGUMENT]);

    if (shape.extents[3] != right.extents[2])
        graph_fail(graph, "matrices of shapes %s and %s cannot be multiplied",
                   shape_text(shape).text, shape_text(right).text);
    shape.extents[3] = right.extents[3];
    graph_result(graph, node, ROLE_Y, graph->activation, shape);
}

static int transposed(struct graph *graph, int value)
{
    return graph_permute(graph, value, ORDER(0, 1, 3, 2));
}

/* The gradient of a transposed factor is computed transposed, so that it lies as the factor does.
 */
static void matmul_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    const int left = node->at[ROLE_ARGUMENT];
    const int right = node->at[ROLE_ARGUMENT + 1];

    gradients[ROLE_ARGUMENT] = graph_matmul(graph, dy, transposed(graph, right));
    gradients[ROLE_ARGUMENT + 1] =
        graph->values[right].view.strides[3] == 1
            ? graph_matmul(graph, transposed(graph, left), dy)
            : transposed(graph, graph_matmul(graph, transposed(graph, dy), left));
}

static const struct operation matmul_operation = {OP_MATMUL, matmul_shape, matmul_gradient};

int graph_matmul(struct graph *graph, int left, int right)
{
    const int factors[] = {left, right};
    const struct shape common = graph_common_shape(graph, factors, 2);
    const int rank = common.rank;
    struct node node = {&matmul_operation};
    struct shape result = common;

    for (int i = 0; i < 2 && !graph->failed; i++) {
        const struct shape own = graph_shape(graph, factors[i]);
        struct shape shape = common;
        int factor = factors[i];

        if (graph_element(graph, factor) != graph->activation || graph_is_constant(graph, factor))
            factor = graph_copy(graph, factor, graph->activation);
        shape.extents[rank - 2] = own.extents[own.rank - 2];
        shape.extents[rank - 1] = own.extents[own.rank - 1];
        result.extents[rank - 2 + i] = shape.extents[rank - 2 + i];
        node.at[ROLE_ARGUMENT + i] = graph_reshape(
            graph, graph_broadcast(graph, factor, shape),
            SHAPE(shape_span(&shape, 0, rank - 3), rank > 2 ? shape.extents[rank - 3] : 1,
                  shape.extents[rank - 2], shape.extents[rank - 1]));
    }
    return graph_reshape(graph, graph_append(graph, &node), result);
}

static void softmax_shape(struct graph *graph, struct node *node)
{
    const bool back = node->at[ROLE_DY];

    graph_result(graph, node, back ? ROLE_DX : ROLE_Y, graph->activation,
                 graph_shape(graph, node->at[back ? ROLE_DY : ROLE_X]));
}

static void softmax_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    static const struct operation back = {OP_SOFTMAX_BACK, softmax_shape};

    gradients[ROLE_X] = graph_add(
        graph, &(struct node){&back, .at = {[ROLE_Y] = node->at[ROLE_Y], [ROLE_DY] = dy}});
}

int graph_softmax(struct graph *graph, int value, bool safe)
{
    static const struct operation operation = {OP_SOFTMAX, softmax_shape, softmax_gradient};
    const struct shape shape = graph_shape(graph, value);
    const int last = MAX_OF(shape.rank - 1, 0);
    struct node node = {&operation, .clear = safe};

    node.at[ROLE_X] =
        graph_reshape(graph, graph_dense(graph, value, graph->activation),
                      SHAPE(shape_span(&shape, 0, last), shape_span(&shape, last, shape.rank)));
    return graph_reshape(graph, graph_add(graph, &node), shape);
}

/* As the generic kernels take X: dense, and of a floating type. */
static int dense(struct graph *graph, int value)
{
    return graph_dense(graph, value, graph_promote(graph, &value, 1));
}

static void cumsum_shape(struct graph *graph, struct node *node)
{
    graph_result(graph, node, ROLE_Y, ELEMENT_F32, graph_shape(graph, node->at[ROLE_X]));
}

static void cumsum_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    struct box reversed = box_whole(graph_shape(graph, node->at[ROLE_X]));

    reversed.starts[1] = reversed.shape.extents[1] - 1;
    reversed.steps[1] = -1;
    gradients[ROLE_X] =
        graph_slice(graph, graph_cumsum(graph, graph_slice(graph, dy, reversed), 1), reversed);
}

int graph_cumsum(struct graph *graph, int value, int axis)
{
    static const struct operation operation = {OP_CUMSUM, cumsum_shape, cumsum_gradient};
    const struct shape shape = graph_shape(graph, value);
    const int x = graph_reshape(graph, dense(graph, value),
                                SHAPE(shape_span(&shape, 0, axis), shape.extents[axis],
                                      shape_span(&shape, axis + 1, shape.rank)));

    return graph_reshape(graph, graph_append(graph, &(struct node){&operation, .at[ROLE_X] = x}),
                         shape);
}

/* The node's `shape` is its result's, and has at most one axis that differs from X's. */
static void indexed_shape(struct graph *graph, struct node *node)
{
    const struct shape in = graph_shape(graph, node->at[ROLE_X]);
    const struct shape index = graph_shape(graph, node->at[ROLE_INDEX]);
    const bool gathers = node->operation->kernel == OP_GATHER;

    if (!shape_equal(index, gathers ? node->shape : in) ||
        in.extents[0] != node->shape.extents[0] || in.extents[2] != node->shape.extents[2])
        graph_fail(graph, "the shape of its index does not fit its input's");
    if ((gathers ? in : node->shape).extents[1] > MAX_ROWS)
        graph_fail(graph, "it indexes an axis that is longer than the limit of 2^24");
    graph_result_or_sum(graph, node, ROLE_Y,
                        gathers ? graph_element(graph, node->at[ROLE_X]) : ELEMENT_F32,
                        node->shape);
}

static void indexed_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    const int index = node->at[ROLE_INDEX];

    gradients[ROLE_X] =
        node->operation->kernel == OP_GATHER
            ? graph_scatter(graph, dy, index, graph_shape(graph, node->at[ROLE_X]).extents[1])
            : graph_gather(graph, dy, index);
}

static int add_indexed(struct graph *graph, const struct operation *operation, int value, int index,
                       int64_t rows)
{
    struct node node = {operation, .shape = graph_shape(graph, index)};

    node.shape.extents[1] = rows;
    node.at[ROLE_INDEX] = graph_is_constant(graph, index) ? dense(graph, index) : index;
    node.at[ROLE_X] = dense(graph, value);
    return graph_append(graph, &node);
}

int graph_gather(struct graph *graph, int value, int index)
{
    static const struct operation operation = {OP_GATHER, indexed_shape, indexed_gradient};

    return add_indexed(graph, &operation, value, index, graph_shape(graph, index).extents[1]);
}

const struct operation scatter_operation = {OP_SCATTER, indexed_shape, indexed_gradient};

int graph_scatter(struct graph *graph, int value, int index, int64_t rows)
{
    return add_indexed(graph, &scatter_operation, value, index, rows);
}

static void random_shape(struct graph *graph, struct node *node)
{
    graph_result(graph, node, ROLE_Y, ELEMENT_F32, node->shape);
}

int graph_random(struct graph *graph, struct shape shape, uint64_t stream)
{
    static const struct operation operation = {OP_RANDOM, random_shape};
    const int controls = graph_controls(graph);

    return graph_append(graph, &(struct node){&operation, .at[ROLE_CONTROLS] = controls,
                                              .shape = shape, .stream = stream});
}
