#include "model/layer.h"

#include "model/graph.h"

#include <math.h>
#include <stdio.h>

static int add_tensor(struct model *model, struct layer *layer, enum layer_tensor which,
                      struct tensor tensor, struct error *error)
{
    static const char *const suffixes[] = {"weight", "bias", "running_mean", "running_var"};
    double count = 1;

    for (int axis = 0; axis < tensor.rank; axis++)
        count *= tensor.extents[axis];
    if (count > INT32_MAX)
        return error_input(error, "its %s would have %.3g values, past the limit of 2^31",
                           suffixes[which], count);
    if (memory_reserve(&model->tensors, &model->tensor_capacity, (size_t)model->tensor_count + 1,
                       sizeof tensor, error) < 0)
        return -1;

    snprintf(tensor.name, sizeof tensor.name, "%s.%s", layer->name, suffixes[which]);
    tensor.count = (size_t)count;
    layer->tensors[which] = model->tensor_count;
    model->tensors[model->tensor_count++] = tensor;
    return 0;
}

/* A value for each channel of the layer's output. */
static struct tensor by_channel(const struct layer *layer, enum tensor_kind kind, double constant)
{
    return (struct tensor){.rank = 1,
                           .extents = {layer->shape.channels},
                           .kind = kind,
                           .spread = constant,
                           .channels = layer->shape.channels / layer->shape.folded,
                           .places = layer->shape.folded};
}

/* The weight and bias of a convolution or a linear layer, which start as PyTorch's do. */
static int add_product(struct model *model, struct layer *layer, struct tensor weight,
                       struct error *error)
{
    const double fan_in = (double)weight.channels * weight.places;
    struct tensor bias = by_channel(layer, TENSOR_TRAINED, 1 / sqrt(fan_in));

    layer->flops = 2 * fan_in * layer->outputs * layer->shape.height * layer->shape.width;
    weight.start = START_UNIFORM;
    weight.spread = bias.spread;
    bias.start = START_UNIFORM;

    if (add_tensor(model, layer, LAYER_WEIGHT, weight, error) < 0)
        return -1;
    return layer->bias ? add_tensor(model, layer, LAYER_BIAS, bias, error) : 0;
}

static int slide_window(struct layer *layer, struct error *error)
{
    const struct window *window = &layer->window;
    const struct shape in = layer->shape;
    int *sides[] = {&layer->shape.height, &layer->shape.width};

    for (int axis = 0; axis < 2; axis++) {
        const int room = *sides[axis] + 2 * window->padding[axis] -
                         window->dilation[axis] * (window->size[axis] - 1) - 1;

        if (room < 0 || in.folded > 1)
            return error_input(error, "its %dx%d window does not fit its input, which is %s",
                               window->size[0], window->size[1], shape_text(in).text);
        *sides[axis] = room / window->stride[axis] + 1;
    }
    return 0;
}

static int resolve_convolution(struct model *model, struct layer *layer, struct error *error)
{
    const int inputs = layer->shape.channels;
    const int *size = layer->window.size;

    layer->groups = MAX_OF(layer->groups, 1);
    if (inputs % layer->groups != 0 || layer->outputs % layer->groups != 0)
        return error_input(error,
                           "%d groups do not divide both its %d input and %d output channels",
                           layer->groups, inputs, layer->outputs);
    if (slide_window(layer, error) < 0)
        return -1;

    layer->shape.channels = layer->outputs;
    return add_product(
        model, layer,
        (struct tensor){.rank = 4,
                        .extents = {layer->outputs, inputs / layer->groups, size[0], size[1]},
                        .channels = inputs / layer->groups,
                        .places = size[0] * size[1]},
        error);
}

static int resolve_linear(struct model *model, struct layer *layer, struct error *error)
{
    const struct shape in = layer->shape;

    layer->shape.channels = layer->outputs;
    layer->shape.folded = 1;
    return add_product(model, layer,
                       (struct tensor){.rank = 2,
                                       .extents = {layer->outputs, in.channels},
                                       .channels = in.channels / in.folded,
                                       .places = in.folded},
                       error);
}

static int resolve_batch_norm(struct model *model, struct layer *layer, struct error *error)
{
    if (add_tensor(model, layer, LAYER_WEIGHT, by_channel(layer, TENSOR_TRAINED, 1), error) < 0 ||
        add_tensor(model, layer, LAYER_BIAS, by_channel(layer, TENSOR_TRAINED, 0), error) < 0 ||
        add_tensor(model, layer, LAYER_MEAN, by_channel(layer, TENSOR_RUNNING, 0), error) < 0)
        return -1;
    return add_tensor(model, layer, LAYER_VARIANCE, by_channel(layer, TENSOR_RUNNING, 1), error);
}

static int resolve_max_pool(struct model *model, struct layer *layer, struct error *error)
{
    (void)model;
    return slide_window(layer, error);
}

static int resolve_flatten(struct model *model, struct layer *layer, struct error *error)
{
    const struct shape in = layer->shape;
    const int pixels = in.height * in.width;

    (void)model;
    (void)error;
    layer->shape = (struct shape){1, 1, pixels * in.channels, pixels * in.folded};
    return 0;
}

static int resolve_add(struct model *model, struct layer *layer, struct error *error)
{
    const struct shape first = layer->shape;
    const struct shape second = model->layers[layer->inputs[1]].shape;

    if (first.height != second.height || first.width != second.width ||
        first.channels != second.channels || first.folded != second.folded)
        return error_input(error, "it adds %s to %s, but the shapes must be the same",
                           shape_text(first).text, shape_text(second).text);
    return 0;
}

/* A rule finds its first input's shape in the layer. A kind without one leaves it as it is. */
static const struct {
    const char *name;
    int input_count;
    int (*resolve)(struct model *model, struct layer *layer, struct error *error);
} rules[LAYER_KINDS] = {
    [LAYER_INPUT] = {"input", 0, NULL},
    [LAYER_CONVOLUTION] = {"convolution", 1, resolve_convolution},
    [LAYER_LINEAR] = {"linear", 1, resolve_linear},
    [LAYER_BATCH_NORM] = {"batch_norm", 1, resolve_batch_norm},
    [LAYER_RELU] = {"relu", 1, NULL},
    [LAYER_MAX_POOL] = {"max_pool", 1, resolve_max_pool},
    [LAYER_FLATTEN] = {"flatten", 1, resolve_flatten},
    [LAYER_ADD] = {"add", 2, resolve_add},
};

const char *layer_kind_name(enum layer_kind kind)
{
    return rules[kind].name;
}

int layer_resolve(struct model *model, struct layer *layer, struct error *error)
{
    for (int i = 0; i < LAYER_TENSORS; i++)
        layer->tensors[i] = NONE;
    for (int i = rules[layer->kind].input_count; i < 2; i++)
        layer->inputs[i] = NONE;

    if (layer->inputs[0] != NONE)
        layer->shape = model->layers[layer->inputs[0]].shape;
    return rules[layer->kind].resolve ? rules[layer->kind].resolve(model, layer, error) : 0;
}
