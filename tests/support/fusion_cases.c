#include "support/fusion_cases.h"

#include "graph/ops/formula.h"
#include "graph/ops/kernels.h"
#include "graph/ops/language.h"

#define PARAMETER(...) trial_parameter(trial, SHAPE(__VA_ARGS__))

/* From -1 to 1, in the activations' type. */
static int activation(struct graph_trial *trial, struct shape shape)
{
    struct graph *graph = trial->graph;

    return graph_copy(graph, FORMULA("a / 4", trial_parameter(trial, shape)), graph->activation);
}

int fusion_attention(struct graph_trial *trial)
{
    /* N, T, H and D. The last one's gradient is not fused. */
    static const int64_t sizes[][4] = {{2, 5, 3, 8}, {1, 37, 1, 16}, {3, 2, 2, 24}, {1, 64, 1, 8}};
    const int64_t *size = sizes[trial->variant];
    const int x = activation(trial, SHAPE(size[0], size[1], 3 * size[2] * size[3]));

    trial->is_smooth = true;
    return graph_add(trial->graph,
                     &(struct node){&attention_operation, .at[ROLE_X] = x, .heads = (int)size[2]});
}

int fusion_causal_attention(struct graph_trial *trial)
{
    /* N, T, H, G and D. */
    static const int64_t sizes[][5] = {
        {2, 7, 3, 3, 8}, {1, 66, 1, 1, 16}, {2, 9, 6, 2, 8}, {1, 5, 2, 1, 16}};
    const int64_t *size = sizes[trial->variant];
    const struct shape queries = SHAPE(size[0], size[1], size[2], size[4]);
    struct graph *graph = trial->graph;
    int parts[3];

    if (size[2] == size[3]) {
        const int64_t width = size[2] * size[4];
        const int packed = activation(trial, SHAPE(size[0], size[1], 3 * width));

        for (int i = 0; i < 3; i++)
            parts[i] =
                graph_reshape(graph, graph_narrow(graph, packed, 2, i * width, width), queries);
    } else {
        parts[0] = activation(trial, queries);
        parts[1] = graph_permute(
            graph, activation(trial, SHAPE(size[0], size[3], size[1], size[4])), ORDER(0, 2, 1, 3));
        parts[2] = activation(trial, SHAPE(size[0], size[1], size[3], size[4]));
    }

    /* Two that share a plan, but not its scale. */
    const int first =
        graph_causal_attention(graph, (struct causal_attention){parts[0], parts[1], parts[2], 1});
    const int second = graph_causal_attention(
        graph, (struct causal_attention){parts[0], parts[1], parts[2], 0.25F});

    trial->is_smooth = true;
    return FORMULA("a + b", first, second);
}

/* Variants 0 and 1 keep the weight in the state, and the others compute it. */
static int linear(struct graph_trial *trial, int x, int64_t outputs)
{
    struct graph *graph = trial->graph;
    struct shape shape = graph_shape(graph, x);
    const int64_t inputs = shape.extents[2];
    const bool transposed = trial->variant % 2;
    int weight = transposed ? PARAMETER(inputs, outputs) : PARAMETER(outputs, inputs);
    int bias = PARAMETER(outputs);

    if (trial->variant >= 2) {
        weight = FORMULA("a / 4", weight);
        bias = FORMULA("a / 2", bias);
    }

    struct node node = {&linear_operation, .at = {[ROLE_X] = x, [ROLE_WEIGHT] = weight}};

    shape.extents[2] = outputs;
    if (transposed)
        node = (struct node){
            &linear_data_operation, .shapes = ROLE_BIT(X),
            .at = {[ROLE_X] = graph_fill(graph, 0, shape), [ROLE_DY] = x, [ROLE_WEIGHT] = weight}};
    return FORMULA("a + b", graph_add(graph, &node), bias);
}

int fusion_feed_forward(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    const int x = activation(trial, SHAPE(2, 5, 8));
    struct node norm = {&layer_norm_operation, .at[ROLE_X] = x, .epsilon = 1e-3F};

    norm.at[ROLE_WEIGHT] = FORMULA("a / 16", PARAMETER(8));
    norm.at[ROLE_BIAS] = FORMULA("a / 16", PARAMETER(8));

    const int hidden = FORMULA("gelu_tanh(a)", linear(trial, graph_add(graph, &norm), 16));

    trial->is_smooth = true;
    return FORMULA("a + b", linear(trial, hidden, 8), x);
}

static int convolution(struct graph_trial *trial, int x, int size, int stride)
{
    const int64_t channels = graph_shape(trial->graph, x).extents[3];
    const int weight = PARAMETER(channels, size, size, channels);

    return graph_add(trial->graph, &(struct node){&convolution_operation, .groups = 1,
                                                  .window = window_square(size, stride, size / 2),
                                                  .at = {[ROLE_X] = x, [ROLE_WEIGHT] = weight}});
}

static int batch_norm(struct graph_trial *trial, int x)
{
    const int64_t channels = graph_shape(trial->graph, x).extents[3];
    struct node node = {&norm_operation, .at[ROLE_X] = x, .epsilon = 1e-3F};

    node.at[ROLE_WEIGHT] = PARAMETER(channels);
    node.at[ROLE_BIAS] = PARAMETER(channels);
    node.at[ROLE_MEAN] = node.at[ROLE_VARIANCE] = graph_fill(trial->graph, 1, SHAPE(channels));
    return graph_add(trial->graph, &node);
}

/* A mask has whole tiles of channels and a part of one, or is there in fp32 alone. */
int fusion_residual_block(struct graph_trial *trial)
{
    static const int64_t channels[] = {8, 72, 64, 12};
    struct graph *graph = trial->graph;
    const int x = activation(trial, SHAPE(2, 4, 5, channels[trial->variant]));
    const int inner = FORMULA("relu(a)", batch_norm(trial, convolution(trial, x, 1, 1)));

    return FORMULA("relu(a + b)", batch_norm(trial, convolution(trial, inner, 1, 1)), x);
}

int fusion_convolution_sums(struct graph_trial *trial)
{
    struct graph *graph = trial->graph;
    const int stride = 1 + trial->variant % 2;
    const int x = activation(trial, SHAPE(2, 5, 4, 3 + trial->variant));
    const int shortcut = stride > 1 ? convolution(trial, x, 1, stride) : x;

    trial->is_smooth = true;
    return FORMULA("a + b", convolution(trial, x, 3, stride), shortcut);
}
