/* Lets the model that model.weights names say what the keys under model leave open. */
#ifndef STINT_JOBS_REQUEST_PRETRAINED_H
#define STINT_JOBS_REQUEST_PRETRAINED_H

#include "config/config.h"

/* Whether the config has no model but that of its weights, and so cannot be checked yet. */
bool pretrained_names_model(const struct config *config);

/* For a run without a checkpoint. Takes the model's name and sizes, and data.vocabulary, from a
 * Hugging Face folder's config.json, from another run, or from the export of a ResNet or a ViT.
 * Refuses a key that says otherwise. */
int pretrained_complete(struct config *config, struct error *error);

#endif
