/* What gpt and llama compute. Activations are [N, T, C]. */
#include "model/named/decoder.h"

#include "graph/ops/formula.h"
#include "graph/ops/language.h"

#include <math.h>

#define NUMBER(number) graph_scalar(graph, (double)(number))

struct emitter {
    const struct model *model;
    const struct decoder *sizes;
    struct graph *graph;
    int64_t samples;
    int64_t tokens;
    const struct layer *layer; /* the one at hand */
    uint64_t streams;          /* of random numbers, so far */
    int cosines;               /* [T, 1, 1, D / 2] */
    int sines;                 /* [T, 1, 2, D / 2], negated for the first half of a head */
};

static void next_layer(struct emitter *emitter)
{
    emitter->graph->layer = (++emitter->layer)->name;
}

/* Of the layer at hand; 0 if it lacks it. */
static int tensor_of(const struct emitter *emitter, enum layer_tensor which)
{
    const int tensor = emitter->layer->tensors[which];

    return tensor == NONE ? 0
                          : model_load(emitter->model, emitter->graph, tensor,
                                       emitter->model->tensors[tensor].shape);
}

static int norm(struct emitter *emitter, int x)
{
    struct node node = {&layer_norm_operation, .at[ROLE_X] = x,
                        .epsilon = (float)emitter->sizes->norm_epsilon,
                        .uncentred = emitter->sizes->is_llama};

    next_layer(emitter);
    node.at[ROLE_WEIGHT] = tensor_of(emitter, LAYER_WEIGHT);
    node.at[ROLE_BIAS] = node.uncentred
                             ? graph_fill(emitter->graph, 0, SHAPE(emitter->sizes->width))
                             : tensor_of(emitter, LAYER_BIAS);
    return graph_add(emitter->graph, &node);
}

/* GPT-2's weights lie transposed, which makes its product that of a linear layer's gradient. */
static int linear(struct emitter *emitter, int x)
{
    struct graph *graph = emitter->graph;
    struct node node = {&linear_operation, .at[ROLE_X] = x};

    next_layer(emitter);
    node.at[ROLE_WEIGHT] = tensor_of(emitter, LAYER_WEIGHT);
    if (!emitter->sizes->is_llama) {
        node.operation = &linear_data_operation;
        node.shapes = ROLE_BIT(X);
        node.at[ROLE_DY] = x;
        node.at[ROLE_X] = graph_fill(
            graph, 0, SHAPE(emitter->samples, emitter->tokens, emitter->layer->output.extents[2]));
    }

    const int product = graph_add(graph, &node);
    const int bias = tensor_of(emitter, LAYER_BIAS);
    return bias ? FORMULA("a + b", product, bias) : product;
}

static int dropout(struct emitter *emitter, int x)
{
    struct node node = {&dropout_operation, .at[ROLE_X] = x,
                        .probability = (float)emitter->sizes->dropout,
                        .stream = emitter->streams++};

    if (node.probability == 0)
        return x;
    node.at[ROLE_CONTROLS] = graph_controls(emitter->graph);
    return graph_add(emitter->graph, &node);
}

static int by_head(const struct emitter *emitter, int x, int64_t heads)
{
    return graph_reshape(
        emitter->graph, x,
        SHAPE(emitter->samples, emitter->tokens, heads, emitter->sizes->head_size));
}

static int attend(struct emitter *emitter, int queries, int keys, int values)
{
    const struct decoder *sizes = emitter->sizes;
    const int heads = graph_causal_attention(
        emitter->graph, (struct causal_attention){queries, keys, values,
                                                  (float)(1 / sqrt((double)sizes->head_size)),
                                                  (float)sizes->dropout, emitter->streams++});

    return graph_reshape(emitter->graph, heads,
                         SHAPE(emitter->samples, emitter->tokens, sizes->heads * sizes->head_size));
}

static int gpt_block(struct emitter *emitter, int x)
{
    struct graph *graph = emitter->graph;
    const int64_t width = emitter->sizes->width;
    const int joined = linear(emitter, norm(emitter, x));
    int parts[3];

    next_layer(emitter);
    for (int i = 0; i < 3; i++)
        parts[i] = by_head(emitter, graph_narrow(graph, joined, 2, i * width, width),
                           emitter->sizes->heads);
    x = FORMULA("a + b",
                dropout(emitter, linear(emitter, attend(emitter, parts[0], parts[1], parts[2]))),
                x);

    const int hidden = linear(emitter, norm(emitter, x));
    next_layer(emitter);
    return FORMULA("a + b", dropout(emitter, linear(emitter, FORMULA("gelu_tanh(a)", hidden))), x);
}

/* In fp32, as transformers has them. Llama 3 slows the long waves by a factor, leaves the short
 * ones, and blends the two between. */
static void find_angles(struct emitter *emitter)
{
    struct graph *graph = emitter->graph;
    const struct decoder *sizes = emitter->sizes;
    const int64_t pairs = sizes->head_size / 2;
    int speeds = FORMULA("1 / pow(a, b / c)", NUMBER(sizes->rope_theta),
                         graph_count_up(graph, pairs, 1), NUMBER(pairs));

    if (sizes->rope_factor != 1) {
        const int share =
            FORMULA("clamp((a * b - c) / d, 0, 1)", speeds,
                    NUMBER((double)sizes->rope_original_positions / (2 * M_PI)),
                    NUMBER(sizes->rope_low_frequency_factor),
                    NUMBER(sizes->rope_high_frequency_factor - sizes->rope_low_frequency_factor));

        speeds = FORMULA("(1 - a) * b / c + a * b", share, speeds, NUMBER(sizes->rope_factor));
    }

    const int angles = FORMULA("a * b", graph_count_up(graph, emitter->tokens, 4), speeds);
    emitter->cosines = FORMULA("cos(a)", angles);
    emitter->sines = FORMULA("sin(a) * (2 * b - 1)", angles, graph_count_up(graph, 2, 2));
}

/* Each channel of a head's first half turns together with its match in the second. */
static int rotated(const struct emitter *emitter, int x, int64_t heads)
{
    struct graph *graph = emitter->graph;
    struct box swap = box_whole(
        SHAPE(emitter->samples, emitter->tokens, heads, 2, emitter->sizes->head_size / 2));
    const int halves = graph_reshape(graph, x, swap.shape);

    swap.starts[3] = 1;
    swap.steps[3] = -1;

    const int swapped = graph_slice(graph, halves, swap);
    return by_head(emitter,
                   FORMULA("a * b + c * d", swapped, emitter->sines, halves, emitter->cosines),
                   heads);
}

static int llama_block(struct emitter *emitter, int x)
{
    struct graph *graph = emitter->graph;
    const struct decoder *sizes = emitter->sizes;
    int normed = norm(emitter, x);
    const int queries = rotated(emitter, linear(emitter, normed), sizes->heads);
    const int keys = rotated(emitter, linear(emitter, normed), sizes->kv_heads);
    const int values = by_head(emitter, linear(emitter, normed), sizes->kv_heads);

    next_layer(emitter);
    x = FORMULA("a + b", linear(emitter, attend(emitter, queries, keys, values)), x);
    normed = norm(emitter, x);

    const int gate = linear(emitter, normed);
    const int up = linear(emitter, normed);
    next_layer(emitter);
    return FORMULA("a + b", linear(emitter, FORMULA("silu(a) * b", gate, up)), x);
}

/* The ids are read as they lie, and never pass through the activations' type. */
static int embed(struct emitter *emitter, int table, int ids)
{
    struct graph *graph = emitter->graph;
    const int64_t width = emitter->sizes->width;
    const int64_t rows = emitter->samples * emitter->tokens;
    const int index =
        graph_broadcast(graph, graph_reshape(graph, ids, SHAPE(1, rows, 1)), SHAPE(1, rows, width));
    const int whole = graph_reshape(graph, table, SHAPE(1, emitter->model->form.outputs, width));
    int x = graph_reshape(graph, graph_gather(graph, whole, index),
                          SHAPE(emitter->samples, emitter->tokens, width));

    if (emitter->sizes->is_llama)
        return graph_dense(graph, x, graph->activation);

    next_layer(emitter);
    x = FORMULA("a + b", x,
                graph_narrow(graph, tensor_of(emitter, LAYER_WEIGHT), 0, 0, emitter->tokens));
    return dropout(emitter, graph_dense(graph, x, graph->activation));
}

void decoder_graph(const struct model *model, struct graph *graph, struct model_ends *ends)
{
    const struct decoder *sizes = model->decoder;
    struct emitter emitter = {
        model, sizes, graph, ends->samples, sample_context(&model->form), model->layers};

    next_layer(&emitter);
    const int table = tensor_of(&emitter, LAYER_WEIGHT);
    int x = embed(&emitter, table, ends->input);

    if (sizes->is_llama)
        find_angles(&emitter);
    for (int block = 0; block < sizes->depth && !graph->failed; block++)
        x = (sizes->is_llama ? llama_block : gpt_block)(&emitter, x);
    if (graph->failed)
        return;

    x = norm(&emitter, x);
    next_layer(&emitter);
    ends->outputs = graph_logits(
        graph, (struct output_layer){x, sizes->tie_embeddings ? table
                                                              : tensor_of(&emitter, LAYER_WEIGHT)});
}
