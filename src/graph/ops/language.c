#include "graph/ops/language.h"

enum {
    /* Fewer rows at a time would slow the products, and fewer logits would save nothing. A multiple
     * of the rows begins aligned. */
    MIN_ROWS = 256,
    MIN_LOGITS = 1 << 20,
    MAX_CHUNKS = 16
};

static void attention_shape(struct graph *graph, struct node *node)
{
    const struct shape queries = graph_shape(graph, node->at[ROLE_ARGUMENT]);
    const int64_t *extents = queries.extents;

    graph_result(graph, node, ROLE_Y, graph->activation, queries);
    graph_result(graph, node, ROLE_SAVED, ELEMENT_F32, SHAPE(extents[0], extents[2], extents[1]));
}

static void attention_back_shape(struct graph *graph, struct node *node)
{
    const int whole = node->at[ROLE_X] ? graph_result(graph, node, ROLE_DX, graph->activation,
                                                      graph_shape(graph, node->at[ROLE_X]))
                                       : 0;

    for (int i = 0; i < 3; i++) {
        const struct value part = graph->values[node->at[ROLE_ARGUMENT + i]];

        if (whole)
            graph_view_result(graph, node, ROLE_DARGUMENT + i, whole, part.view, part.start);
        else
            graph_result(graph, node, ROLE_DARGUMENT + i, graph->activation, part.view.shape);
    }
}

static void attention_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    static const struct operation operation = {OP_CAUSAL_ATTENTION_BACK, attention_back_shape};
    struct node back = *node;

    back.operation = &operation;
    back.at[ROLE_DY] = dy;
    back.shapes = ROLE_BIT(X);
    back.writes = 0;
    graph_add(graph, &back);
    gradients[ROLE_X] = back.at[ROLE_DX];
    for (int i = 0; i < 3 && !node->at[ROLE_X]; i++)
        gradients[ROLE_ARGUMENT + i] = back.at[ROLE_DARGUMENT + i];
}

/* The value whose tokens are each a query, a key and a value, as in GPT-2; or 0. Its gradient can
 * be written in one piece. */
static int packed_source(const struct graph *graph, const int parts[3])
{
    const struct shape shape = graph_shape(graph, parts[0]);
    const int64_t width = shape.extents[2] * shape.extents[3];
    const int64_t strides[] = {shape.extents[1] * 3 * width, 3 * width, shape.extents[3], 1};
    const int base = graph->values[parts[0]].base;
    bool packed = graph_count(graph, base) == 3 * shape_count(&shape);

    for (int i = 0; i < 3; i++) {
        const struct value *part = &graph->values[parts[i]];

        packed &=
            part->base == base && part->start == i * width && shape_equal(part->view.shape, shape);
        for (int axis = 0; axis < 4; axis++)
            packed &= shape.extents[axis] == 1 || part->view.strides[axis] == strides[axis];
    }
    return packed ? base : 0;
}

int graph_causal_attention(struct graph *graph, struct causal_attention attention)
{
    static const struct operation operation = {OP_CAUSAL_ATTENTION, attention_shape,
                                               attention_gradient};
    const int parts[] = {attention.queries, attention.keys, attention.values};
    struct node node = {&operation, .scale = attention.scale, .probability = attention.dropout,
                        .stream = attention.stream};

    for (int i = 0; i < 3; i++) {
        const bool suits = graph_element(graph, parts[i]) == graph->activation &&
                           graph->values[parts[i]].view.strides[3] == 1;

        node.at[ROLE_ARGUMENT + i] =
            suits ? parts[i] : graph_copy(graph, parts[i], graph->activation);
    }
    node.at[ROLE_X] = graph->for_gpu ? packed_source(graph, node.at + ROLE_ARGUMENT) : 0;
    node.at[ROLE_CONTROLS] = attention.dropout > 0 ? graph_controls(graph) : 0;
    return graph_append(graph, &node);
}

/* What a value is a reshaping or a copy of. */
static int origin_of(const struct graph *graph, int value)
{
    for (;;) {
        const struct node *reshape = graph_maker(graph, value, &reshape_operation);
        const struct node *map = graph_maker(graph, value, &map_operation);

        if (!reshape && !(map && map->function == FUNCTION_IDENTITY))
            return value;
        value = reshape ? reshape->at[ROLE_X] : map->at[ROLE_ARGUMENT];
    }
}

static int64_t last_extent(const struct graph *graph, int value)
{
    const struct shape shape = graph_shape(graph, value);

    return shape.rank > 0 ? shape.extents[shape.rank - 1] : 1;
}

static int as_rows(struct graph *graph, int value)
{
    const int64_t columns = last_extent(graph, value);

    return graph_reshape(graph, value, SHAPE(graph_count(graph, value) / columns, columns));
}

struct output_layer graph_output_layer(struct graph *graph, int logits)
{
    const struct shape classes = SHAPE(last_extent(graph, logits));
    const struct node *sum = graph_maker(graph, origin_of(graph, logits), &map_operation);
    const struct node *bias =
        sum && sum->function == FUNCTION_ADD
            ? graph_maker(graph, sum->at[ROLE_ARGUMENT + 1], &broadcast_operation)
            : NULL;
    const int product = bias && shape_equal(graph_shape(graph, bias->at[ROLE_X]), classes)
                            ? sum->at[ROLE_ARGUMENT]
                            : origin_of(graph, logits);
    const struct node *linear = graph_maker(graph, product, &linear_operation);

    if (!linear || last_extent(graph, product) != classes.extents[0])
        return (struct output_layer){as_rows(graph, logits)};

    struct output_layer layer = {linear->at[ROLE_X], linear->at[ROLE_WEIGHT],
                                 bias ? bias->at[ROLE_X] : 0};
    layer.x = as_rows(graph, layer.x);
    return layer;
}

int graph_logits(struct graph *graph, struct output_layer layer)
{
    struct node node = {&linear_operation,
                        .at = {[ROLE_X] = layer.x, [ROLE_WEIGHT] = layer.weight}};
    const int product = layer.weight ? graph_add(graph, &node) : layer.x;

    return layer.bias ? graph_map(graph, FUNCTION_ADD, product, layer.bias, 0) : product;
}

static void cross_entropy_shape(struct graph *graph, struct node *node)
{
    const struct shape shape = graph_shape(graph, node->at[ROLE_X]);

    graph_result(graph, node, ROLE_DX, graph->activation, shape);
    graph_result(graph, node, ROLE_SAMPLE_LOSS, ELEMENT_F32, SHAPE(shape.extents[0]));
}

static void weight_sum_shape(struct graph *graph, struct node *node)
{
    graph_result_or_sum(
        graph, node, ROLE_DWEIGHT, ELEMENT_F32,
        SHAPE(last_extent(graph, node->at[ROLE_DY]), last_extent(graph, node->at[ROLE_X])));
}

/* It `accumulates` if it is the gradient of a parameter, and so of nothing else. */
static const struct operation weight_sum_operation = {OP_LINEAR_WEIGHTS, weight_sum_shape};

/* Adds some rows' share to the weight's gradient, and gives the gradient of their X. */
static int add_gradients(struct graph *graph, struct output_layer rows, int d_logits, int *d_weight)
{
    struct node weights = {
        &weight_sum_operation,
        .at = {[ROLE_X] = rows.x, [ROLE_DY] = d_logits, [ROLE_ARGUMENT] = *d_weight},
        .adds = *d_weight != 0,
        .accumulates = graph_maker(graph, rows.weight, &load_operation) != NULL};

    if (graph->values[rows.bias].needs_gradient)
        graph_seed(graph, rows.bias,
                   graph_reshape(graph, graph_reduce(graph, d_logits, 1, REDUCE_SUM),
                                 graph_shape(graph, rows.bias)));
    graph_add(graph, &weights);
    *d_weight = weights.at[ROLE_DWEIGHT];
    return graph_add(
        graph, &(struct node){
                   &linear_data_operation, .shapes = ROLE_BIT(X),
                   .at = {[ROLE_X] = rows.x, [ROLE_DY] = d_logits, [ROLE_WEIGHT] = rows.weight}});
}

static int64_t rows_at_a_time(const struct graph *graph, struct output_layer layer, int64_t rows)
{
    const int64_t least =
        layer.weight ? MIN_LOGITS / graph_shape(graph, layer.weight).extents[0] : rows;

    return ROUND_UP(MAX_OF(least, DIVIDE_UP(rows, MAX_CHUNKS)), MIN_ROWS);
}

/* With gradients all this counts as the backward pass, which never computes it again. */
int graph_cross_entropy(struct graph *graph, struct output_layer layer,
                        struct cross_entropy settings)
{
    static const struct operation operation = {OP_CROSS_ENTROPY, cross_entropy_shape,
                                               .optional = ROLE_BIT(DX)};
    const int64_t rows = graph_count(graph, settings.targets);
    const int64_t step = graph->failed ? rows : rows_at_a_time(graph, layer, rows);
    const int targets = graph_reshape(graph, settings.targets, SHAPE(rows));
    int losses[MAX_CHUNKS];
    int d_x[MAX_CHUNKS];
    int d_weight = 0;
    int count = 0;

    graph->backward = settings.seeds;
    for (int64_t first = 0; first < rows; first += step, count++) {
        const int64_t size = MIN_OF(step, rows - first);
        const struct output_layer part = {graph_narrow(graph, layer.x, 0, first, size),
                                          layer.weight, layer.bias};
        struct node node = {&operation, .at[ROLE_SCALER] = settings.scaler, .loss = settings.loss};

        node.at[ROLE_TARGET] = graph_narrow(graph, targets, 0, first, size);
        node.at[ROLE_X] = graph_logits(graph, part);
        d_x[count] = graph_add(graph, &node);
        losses[count] = node.at[ROLE_SAMPLE_LOSS];
        if (settings.seeds && layer.weight)
            d_x[count] = add_gradients(graph, part, d_x[count], &d_weight);
    }

    if (graph->failed || count == 0)
        return 0;
    if (settings.seeds)
        graph_seed(graph, layer.x, count > 1 ? graph_concatenate(graph, d_x, count, 0) : d_x[0]);
    if (d_weight)
        graph_seed(graph, layer.weight, d_weight);
    return count > 1 ? graph_concatenate(graph, losses, count, 0) : losses[0];
}

int graph_add_to_output_layer(struct graph *graph, int sum, int part)
{
    const struct node *layer = graph_maker(graph, graph->values[sum].base, &weight_sum_operation);
    const struct node *scatter = graph_maker(graph, origin_of(graph, part), &scatter_operation);

    if (!layer || !layer->accumulates || !scatter)
        return 0;

    struct node node = *scatter;
    node.at[ROLE_ARGUMENT] = sum;
    node.adds = true;
    return graph_reshape(graph, graph_append(graph, &node), graph_shape(graph, sum));
}
