#include "graph/ops/kernels.h"

#define ACTIVATIONS (ROLE_BIT(X) | ROLE_BIT(Y) | ROLE_BIT(SKIP) | ROLE_BIT(DY))
#define WEIGHTS (ROLE_BIT(WEIGHT) | ROLE_BIT(BIAS) | ROLE_BIT(MEAN) | ROLE_BIT(VARIANCE))
#define ARGUMENTS (((UINT64_C(1) << OP_MAX_ARGUMENTS) - 1) << ROLE_ARGUMENT)

int graph_add(struct graph *graph, struct node *node)
{
    const uint64_t samples = node->operation == &input_operation ? ROLE_BIT(X) : 0;
    const uint64_t inputs = (ACTIVATIONS | WEIGHTS) & ~(node->shapes | node->writes | samples);

    EACH_ROLE (role, inputs) {
        if (node->at[role])
            node->at[role] = graph_dense(graph, node->at[role],
                                         WEIGHTS >> role & 1 ? ELEMENT_F32 : graph->activation);
    }
    return graph_append(graph, node);
}

int graph_controls(struct graph *graph)
{
    return graph_load(graph, floats_at(SPACE_CONTROLS, 0), ELEMENT_U8,
                      SHAPE(sizeof(struct step_controls)));
}

static struct shape shape_at(const struct graph *graph, const struct node *node, enum op_role role)
{
    return graph_shape(graph, node->at[role]);
}

static int64_t channels_of(struct shape shape)
{
    return shape.rank > 0 ? shape.extents[shape.rank - 1] : 1;
}

static struct shape scores_shape(const struct graph *graph, const struct node *node)
{
    const struct shape in = shape_at(graph, node, ROLE_X);

    return SHAPE(in.extents[0], node->heads, in.extents[1], ROUND_UP(in.extents[1], 8));
}

/* Of a gradient's kernel: it gives the gradient of each of the forward node's inputs. */
static void back_shape(struct graph *graph, struct node *node)
{
    const enum op_kind kernel = node->operation->kernel;
    const bool for_weights = kernel == OP_CONVOLUTION_WEIGHTS || kernel == OP_LINEAR_WEIGHTS;
    const bool for_data = kernel == OP_CONVOLUTION_DATA || kernel == OP_LINEAR_DATA;

    if (!for_weights)
        graph_result(graph, node, ROLE_DX, graph->activation, shape_at(graph, node, ROLE_X));
    if (node->at[ROLE_SKIP] && node->relu && kernel == OP_NORM_BACK)
        graph_result(graph, node, ROLE_DSKIP, graph->activation, shape_at(graph, node, ROLE_SKIP));
    if (node->at[ROLE_WEIGHT] && !for_data)
        graph_result(graph, node, ROLE_DWEIGHT, ELEMENT_F32, shape_at(graph, node, ROLE_WEIGHT));
    if (node->at[ROLE_BIAS])
        graph_result(graph, node, ROLE_DBIAS, ELEMENT_F32, shape_at(graph, node, ROLE_BIAS));
    for (int i = 0; i < OP_MAX_ARGUMENTS && node->at[ROLE_ARGUMENT + i]; i++)
        graph_result(graph, node, ROLE_DARGUMENT + i, ELEMENT_F32,
                     shape_at(graph, node, ROLE_ARGUMENT + i));
    if (kernel == OP_ATTENTION_BACK)
        graph_result(graph, node, ROLE_WORK, ELEMENT_F32, node->shape);
    if (kernel == OP_ATTENTION_BACK && node->at[ROLE_SAVED])
        graph_result(graph, node, ROLE_ATTENTION, graph->activation, scores_shape(graph, node));
}

#define BACK(kernel, optional) (&(const struct operation){kernel, back_shape, NULL, optional})
#define PARAMETERS (ROLE_BIT(DWEIGHT) | ROLE_BIT(DBIAS))

/* The node with its attributes, under another operation that reads `kept` and DY. */
static struct node add_back(struct graph *graph, struct node node,
                            const struct operation *operation, uint64_t kept, int dy)
{
    node.operation = operation;
    node.at[ROLE_DY] = dy;
    node.at[ROLE_WORK] = node.at[ROLE_DX] = 0;
    node.shapes = ~(kept | ROLE_BIT(DY));
    node.writes = 0;
    graph_add(graph, &node);
    return node;
}

static void back_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    const struct operation *operation = node->operation;

    /* A ReLU's gradient needs Y or, without a SKIP, may tell as much from X and BIAS. */
    const uint64_t more = node->silu    ? ROLE_BIT(BIAS)
                          : !node->relu ? 0
                          : node->at[ROLE_SKIP] || operation != &norm_operation
                              ? ROLE_BIT(Y)
                              : ROLE_BIT(Y) | ROLE_BIT(BIAS);
    const struct node back = add_back(graph, *node, operation->back, operation->kept | more, dy);

    gradients[ROLE_X] = back.at[ROLE_DX];
    gradients[ROLE_SKIP] = back.at[ROLE_DSKIP] ? back.at[ROLE_DSKIP] : dy;
    gradients[ROLE_WEIGHT] = back.at[ROLE_DWEIGHT];
    gradients[ROLE_BIAS] = back.at[ROLE_DBIAS];
    for (int i = 0; i < OP_MAX_ARGUMENTS; i++)
        gradients[ROLE_ARGUMENT + i] = back.at[ROLE_DARGUMENT + i];
}

static void same_shape(struct graph *graph, struct node *node)
{
    const struct shape shape = shape_at(graph, node, ROLE_X);

    EACH_ROLE (role, WEIGHTS & node->reads) {
        if (graph_count(graph, node->at[role]) != channels_of(shape))
            graph_fail(graph, "its weights do not fit its input's %d channels",
                       (int)channels_of(shape));
    }
    graph_result(graph, node, ROLE_Y, graph->activation, shape);
}

const struct operation input_operation = {OP_INPUT, same_shape};

static struct shape windowed(const struct node *node, struct shape in, int64_t channels)
{
    return SHAPE(in.extents[0], window_places(&node->window, 0, in.extents[1]),
                 window_places(&node->window, 1, in.extents[2]), channels);
}

/* Of Y, from X and WEIGHT. */
static struct shape product_result(struct graph *graph, const struct node *node)
{
    const struct shape weight = shape_at(graph, node, ROLE_WEIGHT);
    const int groups = MAX_OF(node->groups, 1);
    struct shape shape = shape_at(graph, node, ROLE_X);

    if (channels_of(shape) != channels_of(weight) * groups || weight.extents[0] % groups != 0)
        graph_fail(graph, "its weight takes %lld channels, but its input has %lld",
                   (long long)channels_of(weight) * groups, (long long)channels_of(shape));
    if (node->depth.size > 0)
        shape.extents[0] = shape.extents[0] / node->depth.in_slices * node->depth.out_slices;
    if (weight.rank == 4)
        return windowed(node, shape, weight.extents[0]);
    shape.extents[MAX_OF(shape.rank - 1, 0)] = weight.extents[0];
    return shape;
}

static void product_shape(struct graph *graph, struct node *node)
{
    graph_result(graph, node, ROLE_Y, graph->activation, product_result(graph, node));
}

static void data_shape(struct graph *graph, struct node *node)
{
    if (!shape_equal(product_result(graph, node), shape_at(graph, node, ROLE_DY)))
        graph_fail(graph, "its input's shape does not fit its weight, stride and padding");
    back_shape(graph, node);
}

static const struct operation convolution_weights = {OP_CONVOLUTION_WEIGHTS, back_shape};
static const struct operation linear_weights = {OP_LINEAR_WEIGHTS, back_shape};

/* A product and its data gradient are each other's gradient, and share that of the weight. */
static void product_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    const bool transposed = node->writes & ROLE_BIT(DX);
    const bool linear = shape_at(graph, node, ROLE_WEIGHT).rank == 2;
    struct node other = *node;

    other.at[ROLE_X] = transposed ? dy : node->at[ROLE_X];
    gradients[ROLE_WEIGHT] = add_back(graph, other, linear ? &linear_weights : &convolution_weights,
                                      ROLE_BIT(X), transposed ? node->at[ROLE_DY] : dy)
                                 .at[ROLE_DWEIGHT];
    if (transposed)
        gradients[ROLE_DY] =
            add_back(graph, other, node->operation->back, ROLE_BIT(X) | ROLE_BIT(WEIGHT), 0)
                .at[ROLE_Y];
    else
        gradients[ROLE_X] =
            add_back(graph, other, node->operation->back, ROLE_BIT(WEIGHT), dy).at[ROLE_DX];
}

const struct operation convolution_operation = {OP_CONVOLUTION, product_shape, product_gradient,
                                                .back = &convolution_data_operation};
const struct operation convolution_data_operation = {
    OP_CONVOLUTION_DATA, data_shape, product_gradient, .back = &convolution_operation};
const struct operation linear_operation = {OP_LINEAR, product_shape, product_gradient,
                                           .back = &linear_data_operation};
const struct operation linear_data_operation = {OP_LINEAR_DATA, data_shape, product_gradient,
                                                .back = &linear_operation};

static void activate_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    gradients[ROLE_X] = dy;
    if (node->relu || graph->values[node->at[ROLE_BIAS]].needs_gradient)
        back_gradient(graph, node, dy, gradients);
    gradients[ROLE_SKIP] = gradients[ROLE_X];
}

const struct operation activate_operation = {OP_ACTIVATE, same_shape, activate_gradient,
                                             .back = BACK(OP_ACTIVATE_BACK, PARAMETERS)};
const struct operation gate_operation = {OP_GATE, same_shape, back_gradient,
                                         .back = BACK(OP_GATE_BACK, PARAMETERS),
                                         .kept = ROLE_BIT(X) | ROLE_BIT(BIAS)};

static void norm_shape(struct graph *graph, struct node *node)
{
    struct shape shape = shape_at(graph, node, ROLE_X);
    const int64_t channels = channels_of(shape);
    const bool tracks = !node->frozen && node->groups == 0;

    if (shape_count(&shape) == channels && tracks)
        graph_fail(graph,
                   "layer %s (batch_norm) would see one value for each channel; make "
                   "train.micro_batch larger than 1",
                   graph->layer);
    same_shape(graph, node);
    if (node->pool) {
        shape.extents[1] /= 2;
        shape.extents[2] /= 2;
        graph_result(graph, node, ROLE_Y, graph->activation, shape);
        graph_result(graph, node, ROLE_CHOICE, ELEMENT_U8, shape);
    }
    if (!node->repeats)
        graph_result(graph, node, ROLE_SAVED, ELEMENT_F32,
                     SHAPE(2, channels * (node->groups > 0 ? shape.extents[0] : 1)));
    if (tracks) {
        graph_result(graph, node, ROLE_BATCH_MEAN, ELEMENT_F32, SHAPE(channels));
        graph_result(graph, node, ROLE_BATCH_VARIANCE, ELEMENT_F32, SHAPE(channels));
    }
}

const struct operation norm_operation = {
    OP_NORM, norm_shape, back_gradient, .back = BACK(OP_NORM_BACK, PARAMETERS | ROLE_BIT(DSKIP)),
    .kept = ROLE_BIT(X) | ROLE_BIT(WEIGHT) | ROLE_BIT(SAVED) | ROLE_BIT(CHOICE)};

static void layer_norm_shape(struct graph *graph, struct node *node)
{
    const struct shape shape = shape_at(graph, node, ROLE_X);

    same_shape(graph, node);
    graph_result(graph, node, ROLE_SAVED, ELEMENT_F32,
                 SHAPE(2, shape_count(&shape) / channels_of(shape)));
}

const struct operation layer_norm_operation = {
    OP_LAYER_NORM, layer_norm_shape, back_gradient, .back = BACK(OP_LAYER_NORM_BACK, PARAMETERS),
    .kept = ROLE_BIT(X) | ROLE_BIT(WEIGHT) | ROLE_BIT(SAVED)};

static void pool_shape(struct graph *graph, struct node *node)
{
    const struct shape in = shape_at(graph, node, ROLE_X);
    const struct shape out = windowed(node, in, channels_of(in));

    graph_result(graph, node, ROLE_Y, graph->activation, out);
    if (node->operation == &max_pool_operation)
        graph_result(graph, node, ROLE_CHOICE, ELEMENT_U8, out);
}

const struct operation max_pool_operation = {OP_MAX_POOL, pool_shape, back_gradient,
                                             .back = BACK(OP_MAX_POOL_BACK, 0),
                                             .kept = ROLE_BIT(CHOICE)};
const struct operation average_pool_operation = {OP_AVERAGE_POOL, pool_shape, back_gradient,
                                                 .back = BACK(OP_AVERAGE_POOL_BACK, 0)};

/* It drops the same elements of the gradient. */
static void dropout_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    struct node again = *node;

    again.at[ROLE_X] = dy;
    gradients[ROLE_X] = graph_add(graph, &again);
}

const struct operation dropout_operation = {OP_DROPOUT, same_shape, dropout_gradient};

static void embed_shape(struct graph *graph, struct node *node)
{
    const struct shape in = shape_at(graph, node, ROLE_X);
    const int64_t tokens = shape_span(&in, 1, in.rank - 1) + (node->at[ROLE_BIAS] != 0);

    graph_result(graph, node, ROLE_Y, graph->activation,
                 SHAPE(in.extents[0], tokens, channels_of(in)));
}

const struct operation embed_operation = {OP_EMBED, embed_shape, back_gradient,
                                          .back = BACK(OP_EMBED_BACK, PARAMETERS | ROLE_BIT(DX))};

/* The node's `shape` becomes that of WORK, which the gradient needs again. */
static void attention_shape(struct graph *graph, struct node *node)
{
    const struct shape in = shape_at(graph, node, ROLE_X);
    const int64_t *extents = in.extents;
    const struct shape scores = scores_shape(graph, node);

    graph_result(graph, node, ROLE_Y, graph->activation,
                 SHAPE(extents[0], extents[1], extents[2] / 3));
    if (!graph_result(graph, node, ROLE_ATTENTION, graph->activation, scores))
        return;

    const int64_t count = shape_count(&scores);
    const int64_t bytes =
        ROUND_UP(4 * count, OP_ALIGNMENT) + count * (int64_t)element_bytes(graph->activation);
    node->shape = SHAPE(DIVIDE_UP(bytes, OP_ALIGNMENT), OP_ALIGNMENT / 4);
    graph_result(graph, node, ROLE_WORK, ELEMENT_F32, node->shape);

    /* Such heads suit a GPU's fused attention, which keeps no scores. */
    if (graph->for_gpu && graph->activation != ELEMENT_F32 && extents[2] / 3 / node->heads % 8 == 0)
        graph_result(graph, node, ROLE_SAVED, ELEMENT_F32,
                     SHAPE(extents[0], node->heads, extents[1]));
}

static void attention_gradient(struct graph *graph, const struct node *node, int dy, int *gradients)
{
    const uint64_t kept =
        node->at[ROLE_SAVED] ? ROLE_BIT(Y) | ROLE_BIT(SAVED) : ROLE_BIT(ATTENTION);

    gradients[ROLE_X] =
        add_back(graph, *node, node->operation->back, ROLE_BIT(X) | kept, dy).at[ROLE_DX];
}

const struct operation attention_operation = {OP_ATTENTION, attention_shape, attention_gradient,
                                              .back = BACK(OP_ATTENTION_BACK, 0)};

static void custom_shape(struct graph *graph, struct node *node)
{
    graph_result(graph, node, ROLE_Y, graph->activation, node->shape);
}

const struct operation custom_operation = {
    OP_CUSTOM, custom_shape, back_gradient, .back = BACK(OP_CUSTOM_BACK, 0),
    .kept = ROLE_BIT(X) | ROLE_BIT(Y) | ROLE_BIT(CONTROLS) | ARGUMENTS};

/* Its DX is there for graph_seed(). */
static void loss_shape(struct graph *graph, struct node *node)
{
    const struct shape shape = shape_at(graph, node, ROLE_X);

    graph_result(graph, node, ROLE_LOSS, ELEMENT_F32, SHAPE(1 + node->loss->sums_weights));
    graph_result(graph, node, ROLE_DX, graph->activation, shape);
    graph_result(graph, node, ROLE_OUTPUT, ELEMENT_F32, shape);
    graph_result(graph, node, ROLE_SAMPLE_LOSS, ELEMENT_F32, SHAPE(shape.extents[0]));
}

const struct operation loss_operation = {OP_LOSS, loss_shape};
