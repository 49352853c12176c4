/* A U-Net in one, two or three dimensions. docs/models.md has the same in PyTorch. */
#include "model/named/named.h"

enum {
    MAX_LEVELS = 12,
    MAX_GROUPS = 8
};

/* The background's logit starts this far ahead. Otherwise the first steps spend every feature of a
 * narrow net on the background, and a small foreground takes hundreds of steps to win any back. */
#define BACKGROUND_LEAD 3

struct unet {
    struct network *network;
    enum unet_norm norm;
    bool is_1d;
};

static struct layer convolution(const struct unet *unet, int outputs, int size, int stride)
{
    const int padding = (size - stride) / 2;
    struct layer layer = {.kind = LAYER_CONVOLUTION,
                          .outputs = outputs,
                          .window = window_square(size, stride, padding),
                          .is_1d = unet->is_1d,
                          .bias = true};

    if (unet->is_1d)
        layer.window = (struct window){{1, size}, {1, stride}, {0, padding}, {1, 1}};
    return layer;
}

static struct layer norm_of(const struct unet *unet, int width)
{
    int groups = MAX_GROUPS;

    if (unet->norm == UNET_BATCH_NORM)
        return (struct layer){.kind = LAYER_BATCH_NORM};
    if (unet->norm == UNET_INSTANCE_NORM)
        return (struct layer){.kind = LAYER_GROUP_NORM, .type = "instance_norm", .groups = width};

    while (width % groups != 0)
        groups /= 2;
    return (struct layer){.kind = LAYER_GROUP_NORM, .groups = groups};
}

static int add_block(const struct unet *unet, int last, int width, const char *side, int level)
{
    const struct layer relu = {.kind = LAYER_FUNCTION, .type = "relu"};
    struct layer layer = convolution(unet, width, 3, 1);

    layer.bias = unet->norm == UNET_NO_NORM;
    for (int i = 1; i <= 2; i++) {
        last = network_add(unet->network, last, layer, "%s.%d.conv%d", side, level, i);
        if (unet->norm != UNET_NO_NORM)
            last = network_add(unet->network, last, norm_of(unet, width), "%s.%d.norm%d", side,
                               level, i);
        last = network_add(unet->network, last, relu, "%s.%d.relu%d", side, level, i);
    }
    return last;
}

static int add_way_up(const struct unet *unet, int last, int skip, int width, int level)
{
    struct layer up = convolution(unet, width, 2, 2);

    up.kind = LAYER_TRANSPOSED;
    up.inputs[1] = skip;
    last = network_add(unet->network, last, up, "up.%d", level);
    last =
        network_add(unet->network, skip,
                    (struct layer){.kind = LAYER_CONCATENATE, .inputs[1] = last}, "join.%d", level);
    return add_block(unet, last, width, "decoder", level);
}

void build_unet(struct network *network, const struct config *config, int outputs)
{
    const struct sample_shape *form = &network->model->form;
    const struct unet unet = {network, (enum unet_norm)config_choice(config, "model.norm"),
                              sample_spatial_rank(form) == 1};
    const double *widths;
    const int levels = (int)config_list(config, "model.widths", &widths);
    int skips[MAX_LEVELS];
    int last = 0;

    if (levels < 1 || levels > MAX_LEVELS) {
        error_describe(network->error, STINT_BAD_INPUT,
                       "model.widths has %d widths; give one for each of 1 to %d levels, such as "
                       "[16, 32, 64]",
                       levels, MAX_LEVELS);
        network->failed = true;
        return;
    }

    for (int level = 0; level < levels; level++) {
        if (level > 0)
            last =
                network_add(network, last, (struct layer){.kind = LAYER_HALVE}, "pool.%d", level);
        last = skips[level] = add_block(&unet, last, (int)widths[level], "encoder", level);
    }

    /* One target for a whole sample needs no way up. */
    if (!sample_is_dense(form)) {
        last = network_add(network, last, (struct layer){.kind = LAYER_GLOBAL_POOL}, "mean");
        network_add(network, last,
                    (struct layer){.kind = LAYER_LINEAR, .outputs = outputs, .bias = true}, "head");
        return;
    }

    for (int level = levels - 2; level >= 0; level--)
        last = add_way_up(&unet, last, skips[level], (int)widths[level], level);
    last = network_add(network, last, convolution(&unet, outputs, 1, 1), "head");
    if (!network->failed && form->target == TARGET_CLASS && !form->lacks_background)
        network->model->tensors[network->model->layers[last].tensors[LAYER_BIAS]].lead =
            BACKGROUND_LEAD;
}
