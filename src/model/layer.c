#include "model/layer.h"

#include "model/custom.h"
#include "model/parameters.h"

enum {
    MAX_MAX_POOL_PLACES = 256
};

#define MAX_FLOPS 0x1p50

/* Takes sides too large for an int, so that no rule need fear an overflow. */
static int resize(struct layer *layer, int64_t height, int64_t width, int64_t channels,
                  struct error *error)
{
    const double count =
        MAX_OF(layer->shape.depth, 1) * (double)height * (double)width * (double)channels;

    if (count > MAX_ACTIVATIONS)
        return error_input(
            error, "its output would have %.3g values a sample, past the limit of 2^28", count);

    layer->shape.height = (int)height;
    layer->shape.width = (int)width;
    layer->shape.channels = (int)channels;
    return 0;
}

/* A volume keeps its depth. */
static int slide_window(struct layer *layer, int channels, struct error *error)
{
    const struct window *window = &layer->window;
    const struct layer_shape in = layer->shape;
    int64_t sides[] = {in.height, in.width};

    if (in.tokens || in.folded > 1)
        return error_input(error, "it needs an image, but its input is %s %s",
                           layer_shape_text(in).text, in.tokens ? "tokens" : "flattened values");

    for (int axis = 0; axis < 2; axis++) {
        sides[axis] = window_places(window, axis, sides[axis]);
        if (sides[axis] == 0)
            return error_input(error, "its %dx%d window does not fit its input, which is %dx%dx%d",
                               window->size[0], window->size[1], in.height, in.width, in.channels);
    }
    return resize(layer, sides[0], sides[1], channels, error);
}

static int shape_convolution(const struct model *model, struct layer *layer, struct error *error)
{
    const int inputs = layer->shape.channels;

    (void)model;
    layer->groups = MAX_OF(layer->groups, 1);
    if (inputs % layer->groups != 0 || layer->outputs % layer->groups != 0)
        return error_input(error,
                           "%d groups do not divide both its %d input and %d output channels",
                           layer->groups, inputs, layer->outputs);
    return slide_window(layer, layer->outputs, error);
}

static int shape_patches(const struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape in = layer->shape;
    const int *size = layer->window.size;

    if (shape_convolution(model, layer, error) < 0)
        return -1;
    if (in.height % size[0] != 0 || in.width % size[1] != 0)
        return error_input(error,
                           "patches of %dx%d do not tile its input, which is %s; choose a patch "
                           "size that divides both sides",
                           size[0], size[1], layer_shape_text(in).text);
    layer->shape.tokens = true;
    return 0;
}

static int shape_linear(const struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape in = layer->shape;

    (void)model;
    if (!in.tokens && shape_pixels(in) > 1)
        return error_input(error,
                           "it needs a vector or tokens, but its input is an image of %s; put "
                           "flatten or global_pool before it",
                           layer_shape_text(in).text);
    layer->shape.folded = 1;
    return resize(layer, in.height, in.width, layer->outputs, error);
}

static int shape_pool(const struct model *model, struct layer *layer, struct error *error)
{
    const struct window *window = &layer->window;

    (void)model;
    if (2 * window->padding[0] > window->size[0] || 2 * window->padding[1] > window->size[1])
        return error_input(error, "its padding of %dx%d is more than half its %dx%d window",
                           window->padding[0], window->padding[1], window->size[0],
                           window->size[1]);
    if (layer->kind == LAYER_MAX_POOL && window->size[0] * window->size[1] > MAX_MAX_POOL_PLACES)
        return error_input(error, "its %dx%d window is past the limit of %d pixels",
                           window->size[0], window->size[1], MAX_MAX_POOL_PLACES);
    return slide_window(layer, layer->shape.channels, error);
}

static int shape_halve(const struct model *model, struct layer *layer, struct error *error)
{
    struct layer_shape *shape = &layer->shape;

    (void)model;
    shape->depth = DIVIDE_UP(shape->depth, 2);
    return resize(layer, DIVIDE_UP(shape->height, 2), DIVIDE_UP(shape->width, 2), shape->channels,
                  error);
}

static int shape_transposed(const struct model *model, struct layer *layer, struct error *error)
{
    layer->groups = 1;
    layer->shape = model->layers[layer->inputs[1]].shape;
    return resize(layer, layer->shape.height, layer->shape.width, layer->outputs, error);
}

static int shape_global_pool(const struct model *model, struct layer *layer, struct error *error)
{
    (void)model;
    layer->window = window_square(1, 1, 0);
    layer->window.size[0] = MAX_OF(layer->shape.depth, 1) * layer->shape.height;
    layer->shape.depth = 0;
    layer->window.size[1] = layer->shape.width;
    layer->shape.tokens = false;
    return resize(layer, 1, 1, layer->shape.channels, error);
}

static int shape_flatten(const struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape in = layer->shape;

    (void)model;
    layer->shape.folded = in.tokens ? 1 : shape_pixels(in) * in.folded;
    layer->shape.tokens = false;
    if (layer->shape.folded == shape_pixels(in) * in.channels && in.folded == 1)
        layer->shape.folded = 1; /* one channel has one order */
    return resize(layer, 1, 1, (int64_t)shape_pixels(in) * in.channels, error);
}

static bool have_same_pixels(struct layer_shape first, struct layer_shape second)
{
    return first.height == second.height && first.width == second.width &&
           first.tokens == second.tokens;
}

static int shape_add(const struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape first = layer->shape;
    const struct layer_shape second = model->layers[layer->inputs[1]].shape;

    if (!have_same_pixels(first, second) || first.channels != second.channels)
        return error_input(error, "it adds %s to %s, but the shapes must be the same",
                           layer_shape_text(first).text, layer_shape_text(second).text);
    if (first.folded != second.folded)
        return error_input(error, "only one of its inputs is a flattened image, or they were "
                                  "flattened from different shapes, so their order cannot match "
                                  "PyTorch's; add before flatten, or after a linear layer");
    return 0;
}

static int shape_concatenate(const struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape first = layer->shape;
    const struct layer_shape second = model->layers[layer->inputs[1]].shape;

    if (!have_same_pixels(first, second))
        return error_input(error, "it joins %s and %s, but they may differ only in their channels",
                           layer_shape_text(first).text, layer_shape_text(second).text);
    if (first.folded > 1 || second.folded > 1)
        return error_input(error, "an input is a flattened image, whose order cannot match "
                                  "PyTorch's; concatenate before flatten, or after a linear layer");
    return resize(layer, first.height, first.width, (int64_t)first.channels + second.channels,
                  error);
}

static int shape_positions(const struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape in = layer->shape;

    (void)model;
    if (!in.tokens && shape_pixels(in) == 1)
        return error_input(error, "it needs tokens or an image, but its input is a vector of %s",
                           layer_shape_text(in).text);
    layer->shape.tokens = true;
    return layer->bias ? resize(layer, 1, shape_pixels(in) + 1, in.channels, error) : 0;
}

int layer_require_tokens(struct layer_shape in, struct error *error)
{
    if (!in.tokens)
        return error_input(error,
                           "it needs tokens, but its input is %s; put patch_embedding or "
                           "position_embedding before it",
                           layer_shape_text(in).text);
    return 0;
}

/* Its input is each token's queries, keys and values. */
static int shape_attention(const struct model *model, struct layer *layer, struct error *error)
{
    const double tokens = shape_pixels(layer->shape);

    (void)model;
    layer->shape.channels /= 3;
    if (layer->shape.channels % layer->heads != 0)
        return error_input(error, "%d heads do not divide its %d channels", layer->heads,
                           layer->shape.channels);
    if (layer->heads * tokens * tokens > MAX_ACTIVATIONS)
        return error_input(error,
                           "%d heads on %.0f tokens are past the limit of 2^28 scores a sample",
                           layer->heads, tokens);

    layer->flops = 4 * tokens * tokens * layer->shape.channels;
    return 0;
}

static int shape_class_token(const struct model *model, struct layer *layer, struct error *error)
{
    (void)model;
    if (layer_require_tokens(layer->shape, error) < 0)
        return -1;
    layer->shape.tokens = false;
    return resize(layer, 1, 1, layer->shape.channels, error);
}

/* A user's layer that keeps the shape keeps its order and its tokens too. */
static int set_up_custom(struct model *model, struct layer *layer, struct error *error)
{
    const struct layer_shape in = layer->shape;
    struct stint_shape out;

    if (custom_set_up(model, layer, &out, error) < 0 ||
        resize(layer, out.height, out.width, out.channels, error) < 0)
        return -1;

    if (!have_same_pixels(in, layer->shape) || in.channels != out.channels) {
        layer->shape.folded = 1;
        layer->shape.tokens = in.tokens && shape_pixels(layer->shape) > 1;
    }
    return 0;
}

/* A shape rule finds its first input's shape in the layer. A kind without one keeps that. */
static const struct rule {
    const char *name;
    int input_count;
    int (*shape)(const struct model *model, struct layer *layer, struct error *error);
    parameters_rule *parameters;
} rules[LAYER_KINDS] = {
    [LAYER_INPUT] = {"input", 0, NULL, NULL},
    [LAYER_CONVOLUTION] = {"convolution", 1, shape_convolution, parameters_of_convolution},
    [LAYER_LINEAR] = {"linear", 1, shape_linear, parameters_of_linear},
    [LAYER_BATCH_NORM] = {"batch_norm", 1, NULL, parameters_of_batch_norm},
    [LAYER_LAYER_NORM] = {"layer_norm", 1, NULL, parameters_of_layer_norm},
    [LAYER_DROPOUT] = {"dropout", 1, NULL, NULL},
    [LAYER_MAX_POOL] = {"max_pool", 1, shape_pool, NULL},
    [LAYER_AVERAGE_POOL] = {"average_pool", 1, shape_pool, NULL},
    [LAYER_GLOBAL_POOL] = {"global_pool", 1, shape_global_pool, NULL},
    [LAYER_FLATTEN] = {"flatten", 1, shape_flatten, NULL},
    [LAYER_ADD] = {"add", 2, shape_add, NULL},
    [LAYER_CONCATENATE] = {"concatenate", 2, shape_concatenate, NULL},
    [LAYER_PATCH_EMBEDDING] = {"patch_embedding", 1, shape_patches, parameters_of_convolution},
    [LAYER_POSITION_EMBEDDING] = {"position_embedding", 1, shape_positions,
                                  parameters_of_positions},
    [LAYER_ATTENTION] = {"attention", 1, shape_attention, NULL},
    [LAYER_CLASS_TOKEN] = {"class_token", 1, shape_class_token, NULL},
    [LAYER_FUNCTION] = {"function", 1, NULL, NULL},
    [LAYER_CUSTOM] = {"registered", 1, NULL, set_up_custom},
    [LAYER_GROUP_NORM] = {"group_norm", 1, NULL, parameters_of_layer_norm},
    [LAYER_HALVE] = {"max_pool", 1, shape_halve, NULL},
    [LAYER_TRANSPOSED] = {"transposed_convolution", 2, shape_transposed, parameters_of_convolution},
};

const char *layer_kind_name(enum layer_kind kind)
{
    return rules[kind].name;
}

const char *layer_type_name(const struct layer *layer)
{
    return layer->type ? layer->type : layer_kind_name(layer->kind);
}

int layer_resolve(struct model *model, struct layer *layer, struct error *error)
{
    const struct rule *rule = &rules[layer->kind];
    const struct layer_shape *shape = &layer->shape;

    for (int i = 0; i < LAYER_TENSORS; i++)
        layer->tensors[i] = NONE;
    for (int i = rule->input_count; i < 2; i++)
        layer->inputs[i] = NONE;
    if (layer->inputs[0] != NONE)
        layer->shape = model->layers[layer->inputs[0]].shape;

    if (resize(layer, shape->height, shape->width, shape->channels, error) < 0 ||
        (rule->shape && rule->shape(model, layer, error) < 0) ||
        (rule->parameters && rule->parameters(model, layer, error) < 0))
        return -1;
    if (layer->flops > MAX_FLOPS)
        return error_input(error, "it would take %.3g FLOPs a sample, past the limit of 2^50",
                           layer->flops);
    return 0;
}
