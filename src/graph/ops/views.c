#include "graph/ops/views.h"

#include "graph/ops/map.h"

#include <string.h>

static struct view input_view(const struct graph *graph, const struct node *node)
{
    return graph->values[node->at[ROLE_X]].view;
}

static struct view permuted(struct view view, const int64_t *axes)
{
    struct view result = view;

    for (int axis = 0; axis < view.shape.rank; axis++) {
        result.shape.extents[axis] = view.shape.extents[axes[axis]];
        result.strides[axis] = view.strides[axes[axis]];
    }
    return result;
}

static void permute_shape(struct graph *graph, struct node *node)
{
    graph_view_result(graph, node, ROLE_Y, node->at[ROLE_X],
                      permuted(input_view(graph, node), node->starts), 0);
}

static void permute_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    gradients[ROLE_X] = graph_beneath(graph, dy, graph_order(graph, node->at[ROLE_Y]));
}

const struct operation permute_operation = {OP_KINDS, permute_shape, permute_gradient};

struct order graph_order(const struct graph *graph, int value)
{
    const struct node *node = graph_maker(graph, value, &permute_operation);
    struct order order = {{0, 1, 2, 3, 4, 5, 6, 7}};

    if (node)
        memcpy(order.axes, node->starts, sizeof order.axes);
    return order;
}

int graph_permute(struct graph *graph, int value, struct order order)
{
    const struct node *inner = graph_maker(graph, value, &permute_operation);
    const struct order first = graph_order(graph, value);
    struct node node = {&permute_operation, .at[ROLE_X] = inner ? inner->at[ROLE_X] : value};
    bool moves = false;

    for (int axis = 0; axis < graph_shape(graph, value).rank; axis++) {
        node.starts[axis] = first.axes[order.axes[axis]];
        moves |= node.starts[axis] != axis;
    }
    return moves ? graph_append(graph, &node) : node.at[ROLE_X];
}

int graph_beneath(struct graph *graph, int value, struct order order)
{
    struct order inverse = {0};

    for (int axis = 0; axis < graph_shape(graph, value).rank; axis++)
        inverse.axes[order.axes[axis]] = axis;
    return graph_permute(graph, value, inverse);
}

/* From the last axis on, each new one is taken out of a run of old ones without gaps. */
bool view_reshape(struct view *view, struct shape shape)
{
    struct view result = {view->element, shape, {0}};
    int old = view->shape.rank;
    int64_t left = 1; /* of the run */
    int64_t stride = 1;

    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        while (left % shape.extents[axis] != 0 && old-- > 0) {
            if (left == 1)
                stride = view->strides[old];
            else if (view->shape.extents[old] > 1 && view->strides[old] != stride * left)
                return false;
            left *= view->shape.extents[old];
        }
        result.strides[axis] = stride;
        stride *= shape.extents[axis];
        left /= shape.extents[axis];
    }
    *view = result;
    return true;
}

static void reshape_shape(struct graph *graph, struct node *node)
{
    struct view view = input_view(graph, node);

    if (!view_reshape(&view, node->shape))
        graph_fail(graph, "a strided tensor cannot be viewed as %s", shape_text(node->shape).text);
    graph_view_result(graph, node, ROLE_Y, node->at[ROLE_X], view, 0);
}

static void reshape_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    gradients[ROLE_X] = graph_reshape(graph, dy, graph_shape(graph, node->at[ROLE_X]));
}

const struct operation reshape_operation = {OP_KINDS, reshape_shape, reshape_gradient};

int graph_alias(struct graph *graph, int value, struct shape shape)
{
    return graph_append(graph,
                        &(struct node){&reshape_operation, .at[ROLE_X] = value, .shape = shape});
}

/* A permutation of a reshaping of what lies beneath, or 0 if the axes do not allow that. */
static int reshape_beneath(struct graph *graph, int value, struct shape shape)
{
    const struct order order = graph_order(graph, value);
    const int core = graph_beneath(graph, value, order);
    struct view view = permuted(view_dense(ELEMENT_F32, graph_shape(graph, core)), order.axes);
    struct shape sorted = shape;
    struct order places = {0};

    if (!view_reshape(&view, shape))
        return 0;

    /* An axis of extent 1 stays behind the one before it. */
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.extents[axis] == 1)
            view.strides[axis] = axis > 0 ? view.strides[axis - 1] : INT64_MAX;
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        for (int other = 0; other < shape.rank; other++)
            places.axes[axis] += view.strides[other] > view.strides[axis] ||
                                 (view.strides[other] == view.strides[axis] && other < axis);
        sorted.extents[places.axes[axis]] = shape.extents[axis];
    }
    return graph_permute(graph, graph_reshape(graph, core, sorted), places);
}

int graph_reshape(struct graph *graph, int value, struct shape shape)
{
    const struct node *inner = graph_maker(graph, value, &reshape_operation);
    struct view view = graph->values[value].view;
    double count = 1;

    for (int axis = 0; axis < shape.rank; axis++)
        count *= (double)MAX_OF(shape.extents[axis], 0);
    if (graph->failed || count != (double)graph_count(graph, value))
        return graph_fail(graph, "a tensor of shape %s cannot take the shape %s",
                          shape_text(view.shape).text, shape_text(shape).text);
    if (shape_equal(view.shape, shape))
        return value;
    if (inner)
        return graph_reshape(graph, inner->at[ROLE_X], shape);

    const int result =
        graph_maker(graph, value, &permute_operation) ? reshape_beneath(graph, value, shape) : 0;
    if (result)
        return result;
    if (!view_reshape(&view, shape))
        value = graph_copy(graph, value, graph_promote(graph, &value, 1));
    return graph_alias(graph, value, shape);
}

static void broadcast_shape(struct graph *graph, struct node *node)
{
    const struct view in = input_view(graph, node);
    const int added = node->shape.rank - in.shape.rank;
    struct view view = {in.element, node->shape, {0}};

    for (int axis = 0; axis < in.shape.rank && !graph->failed; axis++) {
        if (added >= 0 && in.shape.extents[axis] == node->shape.extents[added + axis])
            view.strides[added + axis] = in.strides[axis];
        else if (added < 0 || in.shape.extents[axis] != 1)
            graph_fail(graph, "the shapes %s and %s do not broadcast", shape_text(in.shape).text,
                       shape_text(node->shape).text);
    }
    graph_view_result(graph, node, ROLE_Y, node->at[ROLE_X], view, 0);
}

static void broadcast_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    const struct shape in = graph_shape(graph, node->at[ROLE_X]);
    const int added = node->shape.rank - in.rank;
    unsigned axes = 0;

    for (int axis = 0; axis < node->shape.rank; axis++)
        axes |= (unsigned)(axis < added || in.extents[axis - added] == 1) << axis;
    gradients[ROLE_X] = graph_reshape(graph, graph_reduce(graph, dy, axes, REDUCE_SUM), in);
}

const struct operation broadcast_operation = {OP_KINDS, broadcast_shape, broadcast_gradient};

int graph_broadcast(struct graph *graph, int value, struct shape shape)
{
    if (shape_equal(graph_shape(graph, value), shape))
        return value;
    return graph_append(graph,
                        &(struct node){&broadcast_operation, .at[ROLE_X] = value, .shape = shape});
}

struct box box_whole(struct shape shape)
{
    return (struct box){shape, {0}, {1, 1, 1, 1, 1, 1, 1, 1}};
}

static struct box box_of(const struct node *node)
{
    struct box box = {node->shape};

    memcpy(box.starts, node->starts, sizeof box.starts);
    memcpy(box.steps, node->steps, sizeof box.steps);
    return box;
}

/* A node for the box, on the values beneath that order. */
static struct node boxed(const struct operation *operation, struct box box, struct order order)
{
    struct node node = {operation, .shape.rank = box.shape.rank};

    for (int axis = 0; axis < box.shape.rank; axis++) {
        node.shape.extents[order.axes[axis]] = box.shape.extents[axis];
        node.starts[order.axes[axis]] = box.starts[axis];
        node.steps[order.axes[axis]] = box.steps[axis];
    }
    return node;
}

static void box_result(struct graph *graph, struct node *node, enum op_role role, int of)
{
    struct view view = graph->values[of].view;
    int64_t start = 0;

    for (int axis = 0; axis < view.shape.rank && !graph->failed; axis++) {
        const int64_t step = node->shape.extents[axis] > 1 ? node->steps[axis] : 1;
        const double first = (double)node->starts[axis];
        const double last = first + (double)step * ((double)node->shape.extents[axis] - 1);

        if (MIN_OF(first, last) < 0 || MAX_OF(first, last) >= (double)view.shape.extents[axis]) {
            graph_fail(graph, "a slice is empty, or reaches outside its tensor of shape %s",
                       shape_text(view.shape).text);
            return;
        }
        start += node->starts[axis] * view.strides[axis];
        view.strides[axis] *= step;
    }
    view.shape = node->shape;
    graph_view_result(graph, node, role, of, view, start);
}

static void slice_shape(struct graph *graph, struct node *node)
{
    box_result(graph, node, ROLE_Y, node->at[ROLE_X]);
}

static void slice_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    struct node insert = boxed(&insert_operation, box_of(node), graph_order(graph, 0));

    insert.at[ROLE_X] = graph_fill(graph, 0, graph_shape(graph, node->at[ROLE_X]));
    insert.at[ROLE_ARGUMENT] = dy;
    insert.element = graph_element(graph, node->at[ROLE_X]);
    gradients[ROLE_X] = graph_append(graph, &insert);
}

const struct operation slice_operation = {OP_KINDS, slice_shape, slice_gradient};

int graph_slice(struct graph *graph, int value, struct box box)
{
    const struct order order = graph_order(graph, value);
    struct node node = boxed(&slice_operation, box, order);
    bool whole = shape_equal(box.shape, graph_shape(graph, value));

    for (int axis = 0; axis < box.shape.rank; axis++)
        whole &= box.starts[axis] == 0 && box.steps[axis] == 1;
    if (whole)
        return value;
    node.at[ROLE_X] = graph_beneath(graph, value, order);
    return graph_permute(graph, graph_append(graph, &node), order);
}

int graph_narrow(struct graph *graph, int value, int axis, int64_t start, int64_t count)
{
    struct box box = box_whole(graph_shape(graph, value));

    box.starts[axis] = start;
    box.shape.extents[axis] = count;
    return graph_slice(graph, value, box);
}

/* WORK is the box within Y. If it `accumulates`, ARGUMENT is added to what X has there. If it is
 * `clear`, X has nothing there yet. */
static void insert_shape(struct graph *graph, struct node *node)
{
    const struct shape shape = graph_shape(graph, node->at[ROLE_X]);

    if (!shape_equal(graph_shape(graph, node->at[ROLE_ARGUMENT]), node->shape) ||
        shape.rank != node->shape.rank)
        graph_fail(graph, "the shapes of the tensors that are joined do not agree");
    box_result(graph, node, ROLE_WORK, graph_result(graph, node, ROLE_Y, node->element, shape));
}

static void insert_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    gradients[ROLE_ARGUMENT] = graph_slice(graph, dy, box_of(node));
    gradients[ROLE_X] =
        node->clear ? dy : graph_insert(graph, dy, graph_fill(graph, 0, node->shape), box_of(node));
}

const struct operation insert_operation = {OP_KINDS, insert_shape, insert_gradient};

int graph_insert(struct graph *graph, int whole, int part, struct box box)
{
    const struct order order = graph_order(graph, graph_is_constant(graph, whole) ? part : whole);
    struct node node = boxed(&insert_operation, box, order);

    node.at[ROLE_X] = graph_beneath(graph, whole, order);
    node.at[ROLE_ARGUMENT] = graph_beneath(graph, part, order);
    node.element = graph_promote(graph, (int[]){whole, part}, 2);
    return graph_permute(graph, graph_append(graph, &node), order);
}

int graph_pad(struct graph *graph, int value, const int64_t *before, const int64_t *after,
              int filling)
{
    struct shape shape = graph_shape(graph, value);
    struct box kept = box_whole(shape);
    struct box placed = kept;

    for (int axis = 0; axis < shape.rank; axis++) {
        kept.starts[axis] = MAX_OF(-before[axis], 0);
        kept.shape.extents[axis] += MIN_OF(before[axis], 0) + MIN_OF(after[axis], 0);
        placed.starts[axis] = MAX_OF(before[axis], 0);
        shape.extents[axis] += before[axis] + after[axis];
    }

    value = graph_slice(graph, value, kept);
    placed.shape = graph_shape(graph, value);
    if (shape_equal(shape, placed.shape))
        return value;
    return graph_insert(graph, graph_broadcast(graph, filling, shape), value, placed);
}

/* The last is written first, so that the backward pass takes them in their order. */
int graph_concatenate(struct graph *graph, const int *values, int count, int axis)
{
    struct shape shape = graph_shape(graph, values[0]);
    int largest = values[0];

    for (int i = 1; i < count; i++) {
        if (graph_shape(graph, values[i]).rank != shape.rank)
            return graph_fail(graph, "the tensors that are joined differ in their number of axes");
        shape.extents[axis] += graph_shape(graph, values[i]).extents[axis];
        largest = graph_count(graph, values[i]) > graph_count(graph, largest) ? values[i] : largest;
    }

    const struct order order = graph_order(graph, largest);
    struct box box = box_whole(shape);
    int whole = graph_beneath(graph, graph_fill(graph, 0, shape), order);

    box.starts[axis] = shape.extents[axis];
    for (int i = count - 1; i >= 0; i--) {
        box.shape.extents[axis] = graph_shape(graph, values[i]).extents[axis];
        box.starts[axis] -= box.shape.extents[axis];

        struct node node = boxed(&insert_operation, box, order);
        node.at[ROLE_X] = whole;
        node.at[ROLE_ARGUMENT] = graph_beneath(graph, values[i], order);
        node.shapes = i == count - 1 ? ROLE_BIT(X) : 0;
        node.clear = true;
        node.element = graph_promote(graph, values, count);
        whole = graph_append(graph, &node);
    }
    return graph_permute(graph, whole, order);
}

static void reduce_shape(struct graph *graph, struct node *node)
{
    const struct shape in = graph_shape(graph, node->at[ROLE_X]);

    graph_result(graph, node, ROLE_Y, ELEMENT_F32, SHAPE(in.extents[0], in.extents[2]));
}

static int spread(struct graph *graph, int value, struct shape shape)
{
    return graph_broadcast(
        graph, graph_reshape(graph, value, SHAPE(shape.extents[0], 1, shape.extents[2])), shape);
}

/* Equal maxima share the gradient, as in PyTorch's amax. */
static void reduce_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    const int x = node->at[ROLE_X];
    const struct shape shape = graph_shape(graph, x);

    gradients[ROLE_X] = spread(graph, dy, shape);
    if (node->reduction == REDUCE_MAX) {
        const int wins =
            graph_apply(graph, FUNCTION_EQUAL, x, spread(graph, node->at[ROLE_Y], shape), 0);
        const int ties = graph_broadcast(graph, graph_reduce(graph, wins, 2, REDUCE_SUM), shape);

        gradients[ROLE_X] = graph_apply(graph, FUNCTION_MUL, gradients[ROLE_X],
                                        graph_apply(graph, FUNCTION_DIV, wins, ties, 0), 0);
    }
}

const struct operation reduce_operation = {OP_REDUCE, reduce_shape, reduce_gradient};

/* One run of neighbouring axes at a time. */
int graph_reduce(struct graph *graph, int value, unsigned axes, enum op_reduction reduction)
{
    const struct order order = graph_order(graph, value);
    bool reduced[MAX_RANK] = {false};

    value = graph_beneath(graph, value, order);
    struct shape shape = graph_shape(graph, value);
    for (int axis = 0; axis < shape.rank; axis++)
        reduced[order.axes[axis]] = axes >> axis & 1;

    for (int first = 0; first < shape.rank; first++) {
        struct shape parts = SHAPE(shape_span(&shape, 0, first), 1, 1);
        int end = first;

        for (; end < shape.rank && (reduced[end] || shape.extents[end] == 1); end++) {
            parts.extents[1] *= shape.extents[end];
            shape.extents[end] = 1;
        }
        if (parts.extents[1] == 1)
            continue;

        parts.extents[2] = shape_span(&shape, end, shape.rank);
        value = graph_dense(graph, value, graph_promote(graph, &value, 1));
        value = graph_append(graph, &(struct node){&reduce_operation,
                                                   .at[ROLE_X] = graph_reshape(graph, value, parts),
                                                   .reduction = reduction,
                                                   .detaches = reduction == REDUCE_ARGMAX});
    }
    return graph_permute(graph, graph_reshape(graph, value, shape), order);
}
