/* From a config to a model. */
#ifndef STINT_MODEL_CREATE_H
#define STINT_MODEL_CREATE_H

#include "model/model.h"

extern const struct config_key model_keys[];
extern const struct config_key decoder_keys[]; /* of gpt and llama; vit shares some */

/* Gives a value to the keys of a named model that are still auto. */
int model_resolve(struct config *config, const struct sample_shape *form, struct error *error);

/* The model that model.name or model.layers describes, for this data. Unless `task` is NULL, its
 * head and its statistics have names of that task's own. */
struct model *model_create(const struct config *config, const char *task,
                           const struct sample_shape *form, struct error *error);

#endif
