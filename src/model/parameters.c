#include "model/parameters.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_EPSILON 1e-5F
#define RUNNING_MOMENTUM 0.1F /* PyTorch's */
#define TIMM_STD 0.02
#define TIMM_CLASS_TOKEN_STD 1e-6

int parameters_add(struct model *model, struct layer *layer, enum layer_tensor which,
                   struct tensor tensor, struct error *error)
{
    static const char *const suffixes[] = {"weight", "bias", "running_mean", "running_var"};
    double count = 1;

    if (!tensor.name[0])
        snprintf(tensor.name, sizeof tensor.name, "%s.%s", layer->name, suffixes[which]);
    for (int axis = 0; axis < tensor.shape.rank; axis++)
        count *= (double)tensor.shape.extents[axis];
    if (count > INT32_MAX)
        return error_input(error, "%s would have %.3g values, past the limit of 2^31", tensor.name,
                           count);
    if (memory_reserve(&model->tensors, &model->tensor_capacity, (size_t)model->tensor_count + 1,
                       sizeof tensor, error) < 0)
        return -1;

    for (int i = 0; i < model->tensor_count; i++) {
        if (strcmp(model->tensors[i].name, tensor.name) == 0)
            return error_input(error, "an earlier layer has a tensor %s too; rename one of them",
                               tensor.name);
    }

    tensor.count = (size_t)count;
    tensor.momentum = RUNNING_MOMENTUM;

    /* timm's rule. The position embedding and the class token are no layer's "weight". */
    tensor.is_weight = tensor.shape.rank > 1 && text_ends_with(tensor.name, ".weight");
    layer->tensors[which] = model->tensor_count;
    model->tensors[model->tensor_count++] = tensor;
    return 0;
}

/* A value for each channel of the layer's output. */
static struct tensor by_channel(const struct layer *layer, enum tensor_kind kind, double constant)
{
    return (struct tensor){.shape = SHAPE(layer->shape.channels),
                           .kind = kind,
                           .spread = constant,
                           .channels = layer->shape.channels / layer->shape.folded,
                           .places = layer->shape.folded};
}

/* The weight is used once for each pixel of `uses`. */
static int add_product(struct model *model, struct layer *layer, struct tensor weight,
                       struct layer_shape uses, struct error *error)
{
    const double fan_in = (double)weight.channels * weight.places;
    const double fan_out = (double)layer->outputs * (weight.shape.rank == 4 ? weight.places : 1);
    const double spreads[] = {[LAYER_START_UNIFORM] = 1 / sqrt(fan_in),
                              [LAYER_START_KAIMING] = sqrt(2 / fan_out),
                              [LAYER_START_NORMAL] = TIMM_STD};
    struct tensor bias = by_channel(layer, TENSOR_TRAINED, 0);

    layer->flops = 2 * fan_in * (double)weight.shape.extents[0] * shape_pixels(uses);
    weight.start = START_NORMAL;
    weight.spread = spreads[layer->start];
    if (layer->start == LAYER_START_UNIFORM) {
        weight.start = bias.start = START_UNIFORM;
        bias.spread = weight.spread;
    }

    if (parameters_add(model, layer, LAYER_WEIGHT, weight, error) < 0)
        return -1;
    return layer->bias ? parameters_add(model, layer, LAYER_BIAS, bias, error) : 0;
}

/* A transposed one has its inputs first, and uses its weight once for each pixel of those. */
int parameters_of_convolution(struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape in = model->layers[layer->inputs[0]].shape;
    const bool transposed = layer->kind == LAYER_TRANSPOSED;
    const int first = transposed ? in.channels : layer->outputs;
    const int second = transposed ? layer->outputs : in.channels / layer->groups;
    const int *size = layer->window.size;
    const struct tensor weight = {.shape = in.depth > 0
                                               ? SHAPE(first, second, size[1], size[0], size[1])
                                           : layer->is_1d ? SHAPE(first, second, size[1])
                                                          : SHAPE(first, second, size[0], size[1]),
                                  .channels = second * (in.depth > 0 ? size[1] : 1),
                                  .places = size[0] * size[1]};

    return add_product(model, layer, weight, transposed ? in : layer->shape, error);
}

int parameters_of_linear(struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape in = model->layers[layer->inputs[0]].shape;
    const struct tensor weight = {.shape = SHAPE(layer->outputs, in.channels),
                                  .channels = in.channels / in.folded,
                                  .places = in.folded};

    return add_product(model, layer, weight, layer->shape, error);
}

int parameters_of_layer_norm(struct model *model, struct layer *layer, struct error *error)
{
    if (layer->epsilon == 0)
        layer->epsilon = DEFAULT_EPSILON;

    if (parameters_add(model, layer, LAYER_WEIGHT, by_channel(layer, TENSOR_TRAINED, 1), error) < 0)
        return -1;
    return parameters_add(model, layer, LAYER_BIAS, by_channel(layer, TENSOR_TRAINED, 0), error);
}

int parameters_of_batch_norm(struct model *model, struct layer *layer, struct error *error)
{
    if (parameters_of_layer_norm(model, layer, error) < 0 ||
        parameters_add(model, layer, LAYER_MEAN, by_channel(layer, TENSOR_RUNNING, 0), error) < 0)
        return -1;
    return parameters_add(model, layer, LAYER_VARIANCE, by_channel(layer, TENSOR_RUNNING, 1),
                          error);
}

static struct tensor by_token(const struct layer *layer, int tokens, double std)
{
    return (struct tensor){.shape = SHAPE(1, tokens, layer->shape.channels),
                           .start = START_NORMAL,
                           .spread = std,
                           .channels = layer->shape.channels,
                           .places = 1};
}

/* In timm these are no module's: the positions have the layer's own name, and the class token lies
 * beside them. */
int parameters_of_positions(struct model *model, struct layer *layer, struct error *error)
{
    const char *dot = strrchr(layer->name, '.');
    struct tensor positions = by_token(layer, shape_pixels(layer->shape), TIMM_STD);
    struct tensor token = by_token(layer, 1, TIMM_CLASS_TOKEN_STD);

    snprintf(positions.name, sizeof positions.name, "%s", layer->name);
    snprintf(token.name, sizeof token.name, "%.*scls_token", dot ? (int)(dot + 1 - layer->name) : 0,
             layer->name);

    if (layer->bias && parameters_add(model, layer, LAYER_BIAS, token, error) < 0)
        return -1;
    return parameters_add(model, layer, LAYER_WEIGHT, positions, error);
}
