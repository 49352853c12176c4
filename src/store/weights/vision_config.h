/* From the config.json of a ResNet or a ViT, transformers' or timm's, to the keys of stint's resnet
 * and vit. Keys are as settings.h has them. */
#ifndef STINT_STORE_WEIGHTS_VISION_CONFIG_H
#define STINT_STORE_WEIGHTS_VISION_CONFIG_H

#include "store/weights/state_dict.h"

/* That of transformers' ViTs, unless they say otherwise. */
#define TRANSFORMERS_VIT_EPSILON "1e-12"

/* Refuses a model that stint would compute otherwise than its library; the message goes on from the
 * file's name. */
json_t *vision_config_read(const json_t *config, struct error *error);

/* Those of a run's keys that say what its ResNet or ViT is, or NULL if it has another model. */
json_t *vision_config_of_run(const json_t *keys);

/* The height and width of the pictures that the model was made for. Leaves them if it does not say.
 */
void vision_config_size(const json_t *config, int64_t sides[2]);

/* A folder may hold the weights of several models, and the config of one. False if timm's
 * num_features shows it to be another's. */
bool vision_config_fits(const json_t *config, const struct state_dict *dict);

#endif
