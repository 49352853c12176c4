/* torchvision's ResNets, and the other sizes that transformers has. */
#include "model/named/named.h"
#include "model/named/vision.h"

#include <stdio.h>

struct block {
    char name[32];
    int input;
    int width; /* of its output */
    int stride;
    bool reshapes; /* so its shortcut has layers too */
};

static const struct layer norm = {.kind = LAYER_BATCH_NORM};
static const struct layer relu = {.kind = LAYER_FUNCTION, .type = "relu"};

static struct layer convolution(int outputs, int size, int stride)
{
    return (struct layer){.kind = LAYER_CONVOLUTION,
                          .outputs = outputs,
                          .window = window_square(size, stride, size / 2),
                          .start = LAYER_START_KAIMING};
}

static int add_block(struct network *network, const struct resnet_sizes *sizes,
                     const struct block *block)
{
    const int narrow = MAX_OF(block->width / BOTTLENECK_EXPANSION, 1);
    const bool strides_first = sizes->downsamples_in_bottleneck;
    const bool is_bottleneck = sizes->block == BLOCK_BOTTLENECK;
    const struct layer basic[] = {convolution(block->width, 3, block->stride),
                                  convolution(block->width, 3, 1)};
    const struct layer bottleneck[] = {convolution(narrow, 1, strides_first ? block->stride : 1),
                                       convolution(narrow, 3, strides_first ? 1 : block->stride),
                                       convolution(block->width, 1, 1)};
    const struct layer *path = is_bottleneck ? bottleneck : basic;
    const int length = is_bottleneck ? COUNT_OF(bottleneck) : COUNT_OF(basic);
    struct layer add = {.kind = LAYER_ADD, .inputs[1] = block->input};
    int last = block->input;

    for (int i = 1; i <= length; i++) {
        last = network_add(network, last, path[i - 1], "%s.conv%d", block->name, i);
        last = network_add(network, last, norm, "%s.bn%d", block->name, i);
        if (i < length)
            last = network_add(network, last, relu, "%s.relu%d", block->name, i);
    }

    if (block->reshapes) {
        const struct layer projection = convolution(block->width, 1, block->stride);
        const int shortcut =
            network_add(network, block->input, projection, "%s.downsample.0", block->name);

        add.inputs[1] = network_add(network, shortcut, norm, "%s.downsample.1", block->name);
    }
    last = network_add(network, last, add, "%s.add", block->name);
    return network_add(network, last, relu, "%s.relu%d", block->name, length);
}

static int add_stem(struct network *network, int width, bool small)
{
    const struct layer first = small ? convolution(width, 3, 1) : convolution(width, 7, 2);
    const struct layer pool = {.kind = LAYER_MAX_POOL, .window = window_square(3, 2, 1)};
    int last = network_add(network, 0, first, "conv1");

    last = network_add(network, last, norm, "bn1");
    last = network_add(network, last, relu, "relu");
    return small ? last : network_add(network, last, pool, "maxpool");
}

void build_resnet(struct network *network, const struct config *config, int outputs)
{
    const struct layer head = {.kind = LAYER_LINEAR, .outputs = outputs, .bias = true};
    const struct layer dropout = {.kind = LAYER_DROPOUT,
                                  .probability = (float)config_real(config, "model.dropout")};
    struct resnet_sizes sizes;

    network->failed = resnet_read(&sizes, config, network->error) < 0;
    if (network->failed)
        return;

    int width = sizes.stem_width;
    int last = add_stem(network, width, config_choice(config, "model.stem") == STEM_SMALL);
    for (int stage = 0; stage < sizes.stages; stage++) {
        for (int i = 0; i < sizes.depths[stage]; i++) {
            const bool halves = i == 0 && (stage > 0 || sizes.downsamples_in_first_stage);
            struct block block = {.input = last,
                                  .width = sizes.widths[stage],
                                  .stride = halves ? 2 : 1,
                                  .reshapes = halves || width != sizes.widths[stage]};

            snprintf(block.name, sizeof block.name, "layer%d.%d", stage + 1, i);
            last = add_block(network, &sizes, &block);
            width = block.width;
        }
    }

    last = network_add(network, last, (struct layer){.kind = LAYER_GLOBAL_POOL}, "avgpool");
    if (dropout.probability > 0)
        last = network_add(network, last, dropout, "drop");
    network_add(network, last, head, "fc");
}
