/* The sizes of ResNets and ViTs. `resnet` and `vit` take them all from keys, and a name such as
 * resnet50 stands for one choice of them. */
#ifndef STINT_MODEL_NAMED_VISION_H
#define STINT_MODEL_NAMED_VISION_H

#include "config/config.h"

#include <jansson.h>

#define RESNETS "resnet|resnet18|resnet34|resnet50|resnet101|resnet152"
#define VITS "vit|vit_tiny|vit_small|vit_base|vit_large"

enum {
    MAX_STAGES = 8,
    BOTTLENECK_EXPANSION = 4
};

enum resnet_block {
    BLOCK_BASIC,
    BLOCK_BOTTLENECK
};

extern const char *const resnet_blocks[2];

struct resnet_sizes {
    enum resnet_block block;
    int stages;
    int depths[MAX_STAGES];
    int widths[MAX_STAGES]; /* of each stage's output */
    int stem_width;
    bool downsamples_in_first_stage;
    bool downsamples_in_bottleneck;
};

struct vit_sizes {
    int heads;
    int width;
    int mlp_width;
    bool attention_bias;

    /* No name fixes these. */
    int depth;
    int patch;
    double epsilon;
};

int resnet_read(struct resnet_sizes *sizes, const struct config *config, struct error *error);
int vit_read(struct vit_sizes *sizes, const struct config *config, struct error *error);

/* "resnet" or "vit" for any of their names, and else NULL. Accepts NULL. */
const char *vision_family(const char *name);

/* The name at that index among those that stand for sizes, or NULL past the last. */
const char *vision_preset(size_t index);

/* What such a name stands for: from each key of its family to the value as text. It is empty for
 * any other name. The caller releases it. */
json_t *vision_preset_keys(const char *name);

/* Gives a value to the keys that are still auto. */
int vision_resolve(struct config *config, struct error *error);

#endif
