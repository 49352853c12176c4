#include "model/network.h"

#include "model/layer_graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct network network_begin(const struct sample_shape *form, struct error *error)
{
    struct network network = {memory_allocate(1, sizeof *network.model, error), error, false};
    const struct layer input = {
        .kind = LAYER_INPUT,
        .shape = {sample_height(form), sample_width(form), sample_channels(form), 1,
                  .depth = sample_spatial_rank(form) == 3 ? sample_depth(form) : 0}};

    network.failed = !network.model;
    if (network.model)
        *network.model = (struct model){.front_end = layer_graph, .form = *form};
    network_add(&network, NONE, input, "input");
    return network;
}

void network_fail(struct network *network, const char *layer, const char *kind)
{
    error_prepend(network->error, "layer %s (%s): ", layer, kind);
    network->failed = true;
}

static int check_room(const struct network *network, const char *name, int name_length)
{
    if (name_length >= NAME_BYTES)
        return error_input(network->error, "its name is longer than the limit of %d characters",
                           NAME_BYTES - 1);
    if (network->model->layer_count == MAX_LAYERS)
        return error_input(network->error, "the model has more than the limit of %d layers",
                           MAX_LAYERS);

    for (int i = 0; i < network->model->layer_count; i++) {
        if (strcmp(network->model->layers[i].name, name) == 0)
            return error_input(network->error,
                               "an earlier layer has the same name; rename one of them");
    }
    return 0;
}

int network_add(struct network *network, int input, struct layer settings, const char *name_format,
                ...)
{
    struct model *model = network->model;
    va_list arguments;

    if (network->failed)
        return NONE;

    va_start(arguments, name_format);
    const int length = vsnprintf(settings.name, sizeof settings.name, name_format, arguments);
    va_end(arguments);
    settings.inputs[0] = input;

    if (check_room(network, settings.name, length) < 0 ||
        layer_resolve(model, &settings, network->error) < 0 ||
        memory_reserve(&model->layers, &model->layer_capacity, (size_t)model->layer_count + 1,
                       sizeof settings, network->error) < 0) {
        network_fail(network, settings.name, layer_type_name(&settings));
        return NONE;
    }
    model->layers[model->layer_count] = settings;
    return model->layer_count++;
}

int network_add_attention(struct network *network, int input, struct layer settings,
                          const char *name)
{
    if (!network->failed &&
        layer_require_tokens(network->model->layers[input].shape, network->error) < 0)
        network_fail(network, name, layer_kind_name(LAYER_ATTENTION));
    if (network->failed)
        return NONE;

    const int width = network->model->layers[input].shape.channels;
    const struct layer core = {.kind = LAYER_ATTENTION, .heads = settings.heads};
    struct layer linear = {
        .kind = LAYER_LINEAR, .outputs = 3 * width, .bias = settings.bias, .start = settings.start};
    int last = network_add(network, input, linear, "%s.qkv", name);

    last = network_add(network, last, core, "%s.heads", name);
    linear.outputs = width;
    linear.bias = true;
    return network_add(network, last, linear, "%s.proj", name);
}

static void mark_head(const struct network *network)
{
    struct model *model = network->model;
    const int first = model->layers[model_head(network->model)].tensors[LAYER_WEIGHT];

    for (int i = first; first != NONE && i < model->tensor_count; i++)
        model->tensors[i].in_head = true;
}

struct model *network_end(struct network *network)
{
    struct model *model = network->model;

    if (network->failed) {
        model_destroy(model);
        return NULL;
    }

    mark_head(network);
    model_lay_out(model);
    return model;
}
