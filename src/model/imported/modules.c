#include "model/imported/modules.h"

#include "graph/ops/kernels.h"
#include "model/imported/arguments.h"
#include "model/imported/numbers.h"
#include "model/imported/translate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct lister {
    struct model *model;
    const json_t *json;
    int *tensors;   /* the model's for each of the file's, or NONE */
    bool *listed;   /* whether a layer has that of the model's yet */
    const char *op; /* the last layer's most telling, */
    int op_count;   /* and how many it has that do more than rearrange */
    struct error *error;
};

/* timm's rule for weight decay, which spares biases, norms, positions and class tokens. */
static bool is_weight(const struct exported_tensor *source)
{
    static const char *const spared[] = {"bias", "pos_embed", "position", "_token"};
    int axes = 0;

    for (size_t i = 0; i < COUNT_OF(spared); i++) {
        if (strstr(source->name, spared[i]) && !text_ends_with(source->name, ".weight"))
            return false;
    }
    for (int axis = 0; axis < source->shape.rank; axis++)
        axes += source->shape.extents[axis] > 1;
    return axes > 1 || (source->shape.rank > 1 && text_ends_with(source->name, "weight"));
}

static int add_tensor(struct lister *lister, int index)
{
    struct model *model = lister->model;
    const struct exported_tensor *source = &model->exported->tensors[index];
    struct tensor *tensor = &model->tensors[model->tensor_count];

    lister->tensors[index] = source->empty ? NONE : model->tensor_count;
    if (source->empty)
        return 0;

    *tensor = (struct tensor){.source = source,
                              .shape = source->shape,
                              .kind = source->kind == EXPORTED_PARAMETER ? TENSOR_TRAINED
                                                                         : TENSOR_RUNNING,
                              .is_weight = is_weight(source),
                              .channels = 1,
                              .places = 1,
                              .count = (size_t)shape_count(&source->shape)};
    model->tensor_count++;
    if (snprintf(tensor->name, sizeof tensor->name, "%s", source->name) >= TENSOR_NAME_BYTES ||
        strchr(source->name, '/'))
        return error_input(lister->error,
                           "the name of %.200s has a /, or more than the limit of %d characters; "
                           "rename its modules",
                           source->name, TENSOR_NAME_BYTES - 1);
    if (tensor->count > INT32_MAX)
        return error_input(lister->error, "%s has %zu values, past the limit of 2^31", tensor->name,
                           tensor->count);
    return 0;
}

static int tensor_in(const struct lister *lister, const json_t *item)
{
    const char *name = exported_text(item, "value");
    const json_t *index =
        name ? json_object_get(json_object_get(lister->json, "tensors"), name) : NULL;

    return index ? lister->tensors[json_integer_value(index)] : NONE;
}

static struct layer *add_layer(struct lister *lister, const char *name, const char *type)
{
    struct model *model = lister->model;

    if (memory_reserve(&model->layers, &model->layer_capacity, (size_t)model->layer_count + 1,
                       sizeof *model->layers, lister->error) < 0)
        return NULL;

    struct layer *layer = &model->layers[model->layer_count++];
    *layer = (struct layer){.kind = LAYER_MODULE, .type = type};
    snprintf(layer->name, sizeof layer->name, "%s", name);
    for (int i = 0; i < LAYER_TENSORS; i++)
        layer->tensors[i] = NONE;
    return layer;
}

/* A module with more parameters than a layer has room for goes on in another. */
static struct layer *add_parameters(struct lister *lister, struct layer *layer, const json_t *item)
{
    const int tensor = tensor_in(lister, item);
    int place = 0;

    for (size_t i = 0; layer && i < json_array_size(item); i++)
        layer = add_parameters(lister, layer, json_array_get(item, i));
    if (!layer || tensor == NONE || lister->listed[tensor] ||
        !tensor_is_parameter(&lister->model->tensors[tensor]))
        return layer;

    while (place < LAYER_TENSORS && layer->tensors[place] != NONE)
        place++;
    if (place == LAYER_TENSORS) {
        const struct layer full = *layer;

        return add_parameters(lister, add_layer(lister, full.name, full.type), item);
    }
    layer->tensors[place] = tensor;
    lister->listed[tensor] = true;
    return layer;
}

/* As op.h has a convolution's weight. A volume's depth counts among the channels. */
static void store_channels_last(struct tensor *tensor)
{
    const struct shape *shape = &tensor->shape;
    const int first = shape->rank == 5 ? 3 : 2;

    tensor->is_kernel = shape->rank >= 3 && shape->rank <= 5 && tensor_is_parameter(tensor);
    if (tensor->is_kernel) {
        tensor->channels = (int)shape_span(shape, 1, first);
        tensor->places = (int)shape_span(shape, first, shape->rank);
    }
}

/* With the batch first, wherever the tensor has it. */
static void set_output(struct layer *layer, const json_t *record)
{
    const json_t *extents = json_object_get(record, "shape");
    const int rank = (int)json_array_size(extents);
    int batch = 0;

    for (int axis = rank - 1; axis >= 0; axis--)
        batch = json_integer_value(json_array_get(extents, (size_t)axis)) < 0 ? axis : batch;
    for (int axis = 0; axis < rank; axis++)
        layer->output.extents[axis == batch ? 0 : axis + (axis < batch)] =
            json_integer_value(json_array_get(extents, (size_t)axis));
    layer->output.rank = rank > 0 ? rank : layer->output.rank;
}

static bool contains(const char *outer, const char *inner)
{
    return strcmp(outer, "model") == 0 ||
           (text_starts_with(inner, outer) && inner[strlen(outer)] == '.');
}

/* One operation between a module's submodules is shown by its name, such as add or cat. */
static void end_layer(struct lister *lister, const char *next)
{
    struct layer *layer = &lister->model->layers[lister->model->layer_count - 1];

    if (lister->op && lister->op_count <= 1 && layer > lister->model->layers &&
        (contains(layer->name, next) || contains(layer->name, layer[-1].name)))
        layer->type = lister->op;
    lister->op = NULL;
    lister->op_count = 0;
}

static bool only_rearranges(const char *op)
{
    return name_is_among(
        op, strlen(op),
        "view|reshape|flatten|unflatten|permute|transpose|contiguous|clone|squeeze|unsqueeze|to");
}

static struct layer *add_node(struct lister *lister, struct layer *layer, const json_t *node)
{
    static const char *const of_norms[] = {"weight", "bias", "running_mean", "running_var"};
    const char *op = exported_text(node, "op");
    const char *type = exported_text(node, "class");
    json_t *arguments = json_object_get(node, "args");
    const int weight = tensor_in(lister, json_object_get(arguments, "weight"));
    const bool is_norm = strstr(op, "batch_norm") &&
                         tensor_in(lister, json_object_get(arguments, "running_mean")) != NONE;
    const char *key;
    json_t *item;

    if (gives_number(node))
        return layer;
    if (strncmp(layer->name, imported_layer_name(node), NAME_BYTES - 1) != 0 ||
        (is_norm && layer->tensors[0] != NONE)) {
        end_layer(lister, imported_layer_name(node));
        layer = add_layer(lister, imported_layer_name(node), type);
    }
    lister->op = lister->op && only_rearranges(op) ? lister->op : op;
    lister->op_count += !only_rearranges(op);
    if (text_starts_with(op, "conv") && weight != NONE)
        store_channels_last(&lister->model->tensors[weight]);
    for (size_t i = 0; layer && is_norm && i < COUNT_OF(of_norms); i++) {
        layer->kind = LAYER_BATCH_NORM;
        layer->tensors[i] = tensor_in(lister, json_object_get(arguments, of_norms[i]));
        if (layer->tensors[i] != NONE)
            lister->listed[layer->tensors[i]] = true;
    }

    json_object_foreach(arguments, key, item) layer = add_parameters(lister, layer, item);
    if (layer)
        set_output(layer, json_array_get(json_object_get(node, "outputs"), 0));
    return layer;
}

int modules_list(struct model *model, struct error *error)
{
    const size_t count = (size_t)model->exported->tensor_count;
    struct lister lister = {model, translated_graph(model, EXPORTED_TRAINING),
                            memory_allocate(count, sizeof(int), error),
                            memory_allocate(count, sizeof(bool), error), .error = error};
    const json_t *nodes = json_object_get(lister.json, "nodes");

    model->tensors = memory_allocate(count, sizeof *model->tensors, error);
    struct layer *layer = model->tensors && lister.tensors && lister.listed
                              ? add_layer(&lister, "input", "input")
                              : NULL;

    if (layer)
        set_output(layer, json_array_get(json_object_get(lister.json, "inputs"), 0));
    for (int i = 0; layer && i < (int)count; i++)
        layer = add_tensor(&lister, i) == 0 ? layer : NULL;
    for (size_t i = 0; layer && i < json_array_size(nodes); i++)
        layer = add_node(&lister, layer, json_array_get(nodes, i));
    if (layer)
        end_layer(&lister, "");

    free(lister.listed);
    free(lister.tensors);
    return layer ? 0 : -1;
}

static double flops_of(const struct graph *graph, const struct node *node)
{
    const enum op_kind kernel = node->operation->kernel;
    const struct shape weight = graph_shape(graph, node->at[ROLE_WEIGHT]);
    const int result = node->at[node->at[ROLE_DY] ? ROLE_DY : ROLE_Y];
    const double twice = 2 * (double)graph_count(graph, result);

    if (kernel == OP_MATMUL)
        return twice * (double)graph_shape(graph, node->at[ROLE_ARGUMENT]).extents[3];
    if (kernel == OP_CAUSAL_ATTENTION)
        return twice * (double)graph_shape(graph, result).extents[1];
    if (kernel == OP_ATTENTION)
        return 2 * twice * (double)graph_shape(graph, result).extents[1];
    return kernel >= OP_CONVOLUTION && kernel <= OP_LINEAR_WEIGHTS
               ? twice * (double)shape_span(&weight, 1, weight.rank)
               : 0;
}

void modules_measure(struct model *model, const struct graph *graph, int samples)
{
    const struct layer *end = model->layers + model->layer_count;
    const struct layer *head = end;
    struct layer *layer = model->layers;

    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const double flops = flops_of(graph, node);

        while (flops > 0 && layer + 1 < end &&
               strncmp(layer->name, node->layer, NAME_BYTES - 1) != 0)
            layer++;
        layer->flops += flops / samples;
        head = flops > 0 && layer->tensors[0] != NONE ? layer : head;
    }

    for (; head < end; head++) {
        for (int i = 0; i < LAYER_TENSORS; i++) {
            if (head->tensors[i] != NONE)
                model->tensors[head->tensors[i]].in_head = true;
        }
    }
}
