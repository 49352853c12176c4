#include "model/described/described.h"

#include "model/described/kinds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_BRANCHES = 2 * MAX_LAYERS
};

/* What an item's name stands for: the last of its layers. */
struct branch {
    char name[NAME_BYTES];
    int layer;
};

/* One list of items, as far as it has been built. */
struct scope {
    const struct scope *outer;
    char prefix[2 * NAME_BYTES]; /* "" or "blocks.3." */
    int input;
    int previous;
};

struct builder {
    struct network *network;
    struct branch *branches;
    int branch_count;
    int targets;
    int fitted; /* the first layer that took its size from the targets, or NONE */
};

static int find_branch(const struct builder *builder, const char *prefix, const char *name)
{
    const size_t length = strlen(prefix);

    for (int i = builder->branch_count - 1; i >= 0; i--) {
        const struct branch *branch = &builder->branches[i];

        if (strncmp(branch->name, prefix, length) == 0 && strcmp(branch->name + length, name) == 0)
            return branch->layer;
    }
    return NONE;
}

/* The layer that a name means here: the innermost list that has it wins. */
static int resolve(const struct builder *builder, const struct scope *scope, const char *name)
{
    struct error *error = builder->network->error;
    const size_t prefix_length = strlen(scope->prefix);
    const char *nearest = "input";

    if (strcmp(name, "input") == 0)
        return scope->input;
    if (strcmp(name, "previous") == 0)
        return scope->previous;
    for (const struct scope *each = scope; each; each = each->outer) {
        const int layer = find_branch(builder, each->prefix, name);

        if (layer != NONE)
            return layer;
    }

    for (int i = 0; i < builder->branch_count; i++) {
        const char *other = builder->branches[i].name;

        other += text_starts_with(other, scope->prefix) ? prefix_length : 0;
        if (text_distance(name, other) < text_distance(name, nearest))
            nearest = other;
    }
    return error_input(error, "nothing before it is named '%.128s'; did you mean '%s'?", name,
                       nearest);
}

static int check_name(const struct builder *builder, const char *own, const char *name)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
    struct error *error = builder->network->error;

    if (own[strspn(own, letters)] || own[0] == '.' || text_ends_with(own, ".") || strstr(own, ".."))
        return error_input(error,
                           "a name is words of letters, digits and _, with dots between them");
    if (strcmp(own, "input") == 0 || strcmp(own, "previous") == 0)
        return error_input(error, "the names input and previous are taken; choose another");
    if (strlen(name) >= NAME_BYTES)
        return error_input(error, "its name is longer than the limit of %d characters",
                           NAME_BYTES - 1);
    if (find_branch(builder, "", name) != NONE)
        return error_input(error, "an earlier layer has the same name; rename one of them");
    return 0;
}

/* Each of these gives the index of its last layer, or NONE. */
static int add_list(struct builder *builder, struct scope *scope, const struct config *config,
                    const char *key);

static int add_block(struct builder *builder, const struct scope *outer,
                     const struct config *settings, const char *name, int last)
{
    const int repeat = (int)config_integer(settings, "repeat");

    for (int copy = 0; copy < MAX_OF(repeat, 1) && last != NONE; copy++) {
        struct scope scope = {.outer = outer, .input = last, .previous = last};

        if (repeat > 0)
            snprintf(scope.prefix, sizeof scope.prefix, "%.*s.%d.", NAME_BYTES, name, copy);
        else
            snprintf(scope.prefix, sizeof scope.prefix, "%.*s.", NAME_BYTES, name);
        last = add_list(builder, &scope, settings, "layers");
    }
    return last;
}

static int add_concatenation(struct builder *builder, const struct scope *scope,
                             const struct config *settings, const char *name)
{
    const char *const *inputs;
    const size_t count = config_words(settings, "inputs", &inputs);

    if (count < 2)
        return error_input(builder->network->error,
                           "it needs two inputs or more, such as [input, previous]");

    int last = resolve(builder, scope, inputs[0]);
    for (size_t i = 1; i < count && last != NONE; i++) {
        const struct layer layer = {.kind = LAYER_CONCATENATE,
                                    .inputs[1] = resolve(builder, scope, inputs[i])};

        if (layer.inputs[1] == NONE)
            return NONE;
        last = i + 1 < count ? network_add(builder->network, last, layer, "%s.%zu", name, i)
                             : network_add(builder->network, last, layer, "%s", name);
    }
    return last;
}

static int add_layers(struct builder *builder, const struct scope *scope,
                      const struct config_item *item, const char *name)
{
    struct network *network = builder->network;
    struct layer layer;

    if (item->kind == LAYER_CONCATENATE)
        return add_concatenation(builder, scope, item->settings, name);

    const int input = resolve(builder, scope, config_text(item->settings, "from"));
    if (input == NONE)
        return NONE;
    if (item->kind == ITEM_BLOCK)
        return add_block(builder, scope, item->settings, name, input);

    if (item_layer(item, network->model->layers[input].shape.channels, builder->targets, &layer,
                   network->error) < 0)
        return NONE;
    if (item->kind == LAYER_ADD)
        layer.inputs[1] = resolve(builder, scope, config_text(item->settings, "with"));
    if (layer.inputs[1] == NONE)
        return NONE;
    if (item_fits_targets(item) && builder->fitted == NONE)
        builder->fitted = network->model->layer_count;

    if (item->kind == LAYER_ATTENTION)
        return network_add_attention(network, input, layer, name);
    return network_add(network, input, layer, "%s%s", name,
                       item->kind == LAYER_PATCH_EMBEDDING ? ".proj" : "");
}

static int add_branch(struct builder *builder, const char *name, int layer)
{
    if (builder->branch_count == MAX_BRANCHES)
        return error_input(builder->network->error,
                           "the model has more than the limit of %d layers and blocks",
                           MAX_BRANCHES);

    struct branch *branch = &builder->branches[builder->branch_count++];
    snprintf(branch->name, sizeof branch->name, "%.*s", NAME_BYTES - 1, name);
    branch->layer = layer;
    return layer;
}

static int add_item(struct builder *builder, const struct scope *scope,
                    const struct config_item *item, size_t place)
{
    struct network *network = builder->network;
    const char *own = config_text(item->settings, "name");
    char number[24];
    char name[3 * NAME_BYTES];

    snprintf(number, sizeof number, "%zu", place);
    if (!own)
        own = item->kind == LAYER_POSITION_EMBEDDING ? "pos_embed" : number;
    snprintf(name, sizeof name, "%s%.*s", scope->prefix, NAME_BYTES, own);

    int last = check_name(builder, own, name) < 0 ? NONE : add_layers(builder, scope, item, name);
    if (last != NONE)
        last = add_branch(builder, name, last);
    if (last == NONE && !network->failed)
        network_fail(network, name, item_kind_name(item));
    return last;
}

static int add_list(struct builder *builder, struct scope *scope, const struct config *config,
                    const char *key)
{
    const struct config_item *items;
    const size_t count = config_items(config, key, &items);

    for (size_t place = 0; place < count && scope->previous != NONE; place++)
        scope->previous = add_item(builder, scope, &items[place], place);
    return scope->previous;
}

static bool is_used(const struct model *model, int layer)
{
    for (int user = layer + 1; user < model->layer_count; user++) {
        if (model->layers[user].inputs[0] == layer || model->layers[user].inputs[1] == layer)
            return true;
    }
    return false;
}

static int check_dense_end(const struct model *model, struct layer_shape shape, struct error *error)
{
    struct layer_shape wanted = model->layers[0].shape;

    wanted.channels = model->form.outputs;
    if (shape.height == wanted.height && shape.width == wanted.width &&
        shape.channels == wanted.channels && shape.folded == 1)
        return 0;
    return error_input(error,
                       "it is the last and gives %s, but the targets need %s; keep the input's "
                       "sides and end with a convolution without outputs, or use model.name=unet",
                       layer_shape_text(shape).text, layer_shape_text(wanted).text);
}

static int check_layer(const struct builder *builder, int index)
{
    const struct model *model = builder->network->model;
    const struct layer_shape shape = model->layers[index].shape;
    struct error *error = builder->network->error;
    const bool is_last = index == model->layer_count - 1;

    if (!is_last && !is_used(model, index))
        return error_input(error, "nothing uses its output; remove it, or name it in a later "
                                  "layer's from, add or concatenate");
    if (index == builder->fitted && index != model_head(builder->network->model))
        return error_input(error, "only the last linear layer or convolution takes its size from "
                                  "the data; give this one its outputs");
    if (is_last && sample_is_dense(&model->form))
        return check_dense_end(model, shape, error);
    if (is_last && (shape.tokens || shape_pixels(shape) > 1 || shape.channels != builder->targets))
        return error_input(
            error,
            "it is the last and gives %s, but the targets need %d; end with a "
            "linear layer without outputs, after flatten, global_pool or class_token",
            layer_shape_text(shape).text, builder->targets);
    if (is_last && shape.folded > 1)
        return error_input(error, "it is the last and gives a flattened image, whose order cannot "
                                  "match PyTorch's; end with a linear layer");
    return 0;
}

void build_described(struct network *network, const struct config *config, int outputs)
{
    struct builder builder = {
        .network = network,
        .branches = memory_allocate(MAX_BRANCHES, sizeof(struct branch), network->error),
        .targets = outputs,
        .fitted = NONE};
    struct scope scope = {0};

    network->failed = !builder.branches;
    if (!network->failed)
        add_list(&builder, &scope, config, "model.layers");

    for (int i = 0; !network->failed && i < network->model->layer_count; i++) {
        const struct layer *layer = &network->model->layers[i];

        if (check_layer(&builder, i) < 0)
            network_fail(network, layer->name, layer_type_name(layer));
    }

    if (network->failed)
        error_prepend(network->error, "model.layers: ");
    free(builder.branches);
}
