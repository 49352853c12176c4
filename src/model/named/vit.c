/* timm's vision transformers. */
#include "model/named/named.h"
#include "model/named/vision.h"

#include <stdio.h>

struct vit {
    struct network *network;
    struct vit_sizes sizes;
    struct layer norm;
    float dropout;
};

static const struct layer gelu = {.kind = LAYER_FUNCTION, .type = "gelu"};

static struct layer linear(int outputs)
{
    return (struct layer){
        .kind = LAYER_LINEAR, .outputs = outputs, .bias = true, .start = LAYER_START_NORMAL};
}

static struct layer add(int skip)
{
    return (struct layer){.kind = LAYER_ADD, .inputs[1] = skip};
}

static int add_dropout(const struct vit *vit, int input, const char *module, const char *name)
{
    const struct layer dropout = {.kind = LAYER_DROPOUT, .probability = vit->dropout};

    return vit->dropout > 0 ? network_add(vit->network, input, dropout, "%s%s", module, name)
                            : input;
}

static int add_attention(const struct vit *vit, int input, int block)
{
    const struct layer attention = {
        .heads = vit->sizes.heads, .bias = vit->sizes.attention_bias, .start = LAYER_START_NORMAL};
    int last = network_add(vit->network, input, vit->norm, "blocks.%d.norm1", block);
    char name[32];

    snprintf(name, sizeof name, "blocks.%d.attn", block);
    last = network_add_attention(vit->network, last, attention, name);
    last = add_dropout(vit, last, name, ".proj_drop");
    return network_add(vit->network, last, add(input), "blocks.%d.add1", block);
}

static int add_mlp(const struct vit *vit, int input, int block)
{
    int last = network_add(vit->network, input, vit->norm, "blocks.%d.norm2", block);
    char name[32];

    snprintf(name, sizeof name, "blocks.%d.mlp", block);
    last = network_add(vit->network, last, linear(vit->sizes.mlp_width), "%s.fc1", name);
    last = network_add(vit->network, last, gelu, "%s.act", name);
    last = add_dropout(vit, last, name, ".drop1");
    last = network_add(vit->network, last, linear(vit->sizes.width), "%s.fc2", name);
    last = add_dropout(vit, last, name, ".drop2");
    return network_add(vit->network, last, add(input), "blocks.%d.add2", block);
}

void build_vit(struct network *network, const struct config *config, int outputs)
{
    struct vit vit = {network, .dropout = (float)config_real(config, "model.dropout")};

    network->failed = vit_read(&vit.sizes, config, network->error) < 0;
    if (network->failed)
        return;
    vit.norm = (struct layer){.kind = LAYER_LAYER_NORM, .epsilon = (float)vit.sizes.epsilon};

    const struct layer patches = {.kind = LAYER_PATCH_EMBEDDING,
                                  .outputs = vit.sizes.width,
                                  .window = window_square(vit.sizes.patch, vit.sizes.patch, 0),
                                  .bias = true};
    const struct layer positions = {.kind = LAYER_POSITION_EMBEDDING, .bias = true};
    int last = network_add(network, 0, patches, "patch_embed.proj");

    if (network->failed)
        error_append(network->error, " (model.patch_size)");
    last = network_add(network, last, positions, "pos_embed");
    last = add_dropout(&vit, last, "", "pos_drop");
    for (int block = 0; block < vit.sizes.depth; block++)
        last = add_mlp(&vit, add_attention(&vit, last, block), block);

    /* timm normalises every token and then keeps the first, which comes to the same. */
    last = network_add(network, last, (struct layer){.kind = LAYER_CLASS_TOKEN}, "pool");
    last = network_add(network, last, vit.norm, "norm");
    network_add(network, last, linear(outputs), "head");
}
