/* Builders of the models that model.name can name. Private to src/model/. */
#ifndef STINT_MODEL_NAMED_NAMED_H
#define STINT_MODEL_NAMED_NAMED_H

#include "model/network.h"

enum {
    USUAL_DEPTH = 12 /* what model.depth=auto stands for */
};

enum stem {
    STEM_STANDARD,
    STEM_SMALL
};

enum unet_norm {
    UNET_GROUP_NORM,
    UNET_INSTANCE_NORM,
    UNET_BATCH_NORM,
    UNET_NO_NORM
};

typedef void model_builder(struct network *network, const struct config *config, int outputs);

model_builder build_mlp, build_cnn;
model_builder build_decoder;           /* gpt and llama */
model_builder build_resnet, build_vit; /* under any of their names */
model_builder build_unet;

#endif
