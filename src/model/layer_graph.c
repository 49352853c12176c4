#include "model/layer_graph.h"

#include "graph/functions.h"
#include "graph/ops/formula.h"
#include "graph/ops/normalize.h"
#include "graph/ops/spatial.h"
#include "model/features.h"

#include <stdlib.h>

struct emitter {
    const struct model *model;
    struct graph *graph;
    int samples;
    struct node *norms; /* whose statistics are stored at the end, so that they can be fused */
    int *values;        /* of each layer */
};

/* A volume's slices lie one below the other. */
static struct shape as_image(const struct emitter *emitter, struct layer_shape shape)
{
    return SHAPE(emitter->samples, (int64_t)MAX_OF(shape.depth, 1) * shape.height, shape.width,
                 shape.channels);
}

static struct shape as_volume(const struct emitter *emitter, struct layer_shape shape)
{
    return SHAPE(emitter->samples, MAX_OF(shape.depth, 1), shape.height, shape.width,
                 shape.channels);
}

/* A vector is an image of one pixel. */
static struct shape as_value(const struct emitter *emitter, struct layer_shape shape)
{
    return shape.tokens ? SHAPE(emitter->samples, shape_pixels(shape), shape.channels)
                        : as_image(emitter, shape);
}

static int reshaped(const struct emitter *emitter, int value, struct shape shape)
{
    return shape_equal(graph_shape(emitter->graph, value), shape)
               ? value
               : graph_alias(emitter->graph, value, shape);
}

/* 0 if the layer lacks it. */
static int vector_of(const struct emitter *emitter, const struct layer *layer, int which)
{
    const int tensor = layer->tensors[which];

    return tensor == NONE ? 0
                          : model_load(emitter->model, emitter->graph, tensor,
                                       SHAPE((int64_t)emitter->model->tensors[tensor].count));
}

static int add_product(const struct emitter *emitter, const struct layer *layer, struct node *node)
{
    const int64_t inputs = emitter->model->layers[layer->inputs[0]].shape.channels;
    const int *size = layer->window.size;
    const struct shape shape = layer->kind == LAYER_LINEAR ? SHAPE(layer->outputs, inputs)
                                                           : SHAPE(layer->outputs, size[0], size[1],
                                                                   inputs / layer->groups);

    node->at[ROLE_WEIGHT] =
        model_load(emitter->model, emitter->graph, layer->tensors[LAYER_WEIGHT], shape);

    const int product = graph_add(emitter->graph, node);
    return layer->bias ? graph_map(emitter->graph, FUNCTION_ADD, product,
                                   vector_of(emitter, layer, LAYER_BIAS), 0)
                       : product;
}

static struct geometry geometry_of(const struct layer *layer)
{
    const struct window *window = &layer->window;
    struct geometry geometry = {.size = {1}, .stride = {1}, .dilation = {1}};

    for (int axis = layer->shape.depth > 0 ? 0 : 1; axis < 3; axis++) {
        const int own = axis != 1;

        geometry.size[axis] = window->size[own];
        geometry.stride[axis] = window->stride[own];
        geometry.padding[axis] = window->padding[own];
        geometry.dilation[axis] = window->dilation[own];
    }
    return geometry;
}

/* One that is transposed, or of a volume. */
static int add_convolution(const struct emitter *emitter, const struct layer *layer, int x)
{
    struct graph *graph = emitter->graph;
    const struct layer_shape in = emitter->model->layers[layer->inputs[0]].shape;
    const struct tensor *tensor = &emitter->model->tensors[layer->tensors[LAYER_WEIGHT]];
    const struct convolution convolution = {geometry_of(layer), layer->groups,
                                            layer->kind == LAYER_TRANSPOSED};
    const int *size = layer->window.size;
    const int weight =
        model_load(emitter->model, graph, layer->tensors[LAYER_WEIGHT],
                   SHAPE(tensor->shape.extents[0], size[0], size[1], tensor->channels));
    struct shape (*const view)(const struct emitter *, struct layer_shape) =
        in.depth > 0 ? as_volume : as_image;
    const int y = graph_convolve(graph, graph_reshape(graph, x, view(emitter, in)), weight,
                                 vector_of(emitter, layer, LAYER_BIAS), &convolution);

    return graph_reshape(graph, graph_slice(graph, y, box_whole(view(emitter, layer->shape))),
                         as_image(emitter, layer->shape));
}

static int add_group_norm(const struct emitter *emitter, const struct layer *layer, int x)
{
    struct graph *graph = emitter->graph;
    const struct order swap = ORDER(0, 2, 1);
    const struct shape rows =
        SHAPE(emitter->samples, shape_pixels(layer->shape), layer->shape.channels);

    if (graph->for_cpu)
        return graph_add(
            graph, &(struct node){
                       &norm_operation,
                       .at = {[ROLE_X] = graph_reshape(graph, x, as_image(emitter, layer->shape)),
                              [ROLE_WEIGHT] = vector_of(emitter, layer, LAYER_WEIGHT),
                              [ROLE_BIAS] = vector_of(emitter, layer, LAYER_BIAS)},
                       .groups = layer->groups, .epsilon = layer->epsilon});

    int y = graph_permute(graph, graph_reshape(graph, x, rows), swap);
    y = graph_permute(graph, graph_normalise_groups(graph, y, layer->groups, layer->epsilon), swap);
    y = FORMULA("a * b + c", graph_reshape(graph, y, as_image(emitter, layer->shape)),
                vector_of(emitter, layer, LAYER_WEIGHT), vector_of(emitter, layer, LAYER_BIAS));
    return graph_dense(graph, y, graph->activation);
}

/* A layer that is one kernel, with each of its tensors as a vector. */
static int add_kernel(const struct emitter *emitter, const struct layer *layer, struct node *node)
{
    static const enum op_role roles[] = {ROLE_WEIGHT, ROLE_BIAS, ROLE_MEAN, ROLE_VARIANCE};
    const bool custom = layer->kind == LAYER_CUSTOM;

    for (int i = 0; i < (custom ? LAYER_TENSORS : (int)COUNT_OF(roles)); i++)
        node->at[custom ? ROLE_ARGUMENT + i : (int)roles[i]] = vector_of(emitter, layer, i);
    if (custom || layer->kind == LAYER_DROPOUT)
        node->at[ROLE_CONTROLS] = graph_controls(emitter->graph);
    if (custom || layer->kind == LAYER_GLOBAL_POOL)
        node->at[ROLE_X] =
            reshaped(emitter, node->at[ROLE_X],
                     as_image(emitter, emitter->model->layers[layer->inputs[0]].shape));
    if (layer->kind == LAYER_BATCH_NORM)
        node->frozen = emitter->model->tensors[layer->tensors[LAYER_MEAN]].kind != TENSOR_RUNNING;
    return graph_add(emitter->graph, node);
}

static int add_layer(const struct emitter *emitter, int index, struct node *node)
{
    static const struct operation *const operations[LAYER_KINDS] = {
        [LAYER_CONVOLUTION] = &convolution_operation,
        [LAYER_PATCH_EMBEDDING] = &convolution_operation,
        [LAYER_LINEAR] = &linear_operation,
        [LAYER_BATCH_NORM] = &norm_operation,
        [LAYER_LAYER_NORM] = &layer_norm_operation,
        [LAYER_DROPOUT] = &dropout_operation,
        [LAYER_MAX_POOL] = &max_pool_operation,
        [LAYER_AVERAGE_POOL] = &average_pool_operation,
        [LAYER_GLOBAL_POOL] = &average_pool_operation,
        [LAYER_POSITION_EMBEDDING] = &embed_operation,
        [LAYER_ATTENTION] = &attention_operation,
        [LAYER_CUSTOM] = &custom_operation,
    };
    const struct layer *layer = &emitter->model->layers[index];
    struct graph *graph = emitter->graph;
    const int x = emitter->values[layer->inputs[0]];
    const int other = layer->inputs[1] == NONE ? 0 : emitter->values[layer->inputs[1]];

    *node = (struct node){
        operations[layer->kind],   .at[ROLE_X] = x,
        .window = layer->window,   .groups = layer->kind == LAYER_BATCH_NORM ? 0 : layer->groups,
        .heads = layer->heads,     .probability = layer->probability,
        .epsilon = layer->epsilon, .stream = (uint64_t)index,
        .custom = layer->custom,   .shape = as_image(emitter, layer->shape)};
    switch (layer->kind) {
    case LAYER_FUNCTION:
        return graph_map(graph, function_named(layer->type), x,
                         graph_scalar(graph, layer->argument), 0);
    case LAYER_ADD:
        return graph_map(graph, FUNCTION_ADD, x, other, 0);
    case LAYER_CONCATENATE:
        return graph_concatenate(graph, (int[]){x, other}, 2, graph_shape(graph, x).rank - 1);
    case LAYER_FLATTEN:
        return graph_alias(graph, x, node->shape);
    case LAYER_CLASS_TOKEN:
        return graph_copy(graph, graph_narrow(graph, x, 1, 0, 1), graph->activation);
    case LAYER_GROUP_NORM:
        return add_group_norm(emitter, layer, x);
    case LAYER_HALVE:
        return graph_halve(
            graph,
            graph_reshape(graph, x,
                          as_volume(emitter, emitter->model->layers[layer->inputs[0]].shape)));
    case LAYER_TRANSPOSED:
        return add_convolution(emitter, layer, x);
    case LAYER_CONVOLUTION:
        return layer->shape.depth > 0 ? add_convolution(emitter, layer, x)
                                      : add_product(emitter, layer, node);
    case LAYER_PATCH_EMBEDDING:
    case LAYER_LINEAR:
        return add_product(emitter, layer, node);
    default:
        return add_kernel(emitter, layer, node);
    }
}

void layer_graph(const struct model *model, struct graph *graph, struct model_ends *ends)
{
    const size_t count = (size_t)model->layer_count;
    const struct emitter emitter = {model, graph, ends->samples,
                                    memory_allocate(count, sizeof(struct node), graph->error),
                                    memory_allocate(count, sizeof(int), graph->error)};

    graph->failed |= !emitter.norms || !emitter.values;
    for (int i = 0; !graph->failed && i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];

        graph->layer = layer->name;
        ends->outputs = i == 0 ? ends->input : add_layer(&emitter, i, &emitter.norms[i]);
        emitter.values[i] = ends->outputs =
            reshaped(&emitter, ends->outputs, as_value(&emitter, layer->shape));
    }

    for (int i = 0; !graph->failed && i < model->layer_count; i++) {
        const int *tensors = model->layers[i].tensors;
        const int *at = emitter.norms[i].at;

        if (at[ROLE_BATCH_MEAN]) {
            model_store(model, graph, tensors[LAYER_MEAN], at[ROLE_BATCH_MEAN]);
            model_store(model, graph, tensors[LAYER_VARIANCE], at[ROLE_BATCH_VARIANCE]);
        }
    }
    if (ends->feature_layer && !graph->failed)
        ends->features = features_of_layers(model, graph, emitter.values, ends->feature_layer);
    free(emitter.values);
    free(emitter.norms);
}
