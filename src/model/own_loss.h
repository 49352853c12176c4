/* What follows for data and predictions if a model takes the target and returns its own loss. */
#ifndef STINT_MODEL_OWN_LOSS_H
#define STINT_MODEL_OWN_LOSS_H

#include "model/model.h"

/* Whether it takes a target at all, and if so, whether as whole numbers. */
bool own_loss_takes_target(const struct exported *exported, bool *is_whole);

/* Refuses a model that has no outputs, or whose outputs in evaluation depend on the target. With a
 * `feature_layer`, which must not depend on it either, the model needs no outputs. */
int own_loss_check_prediction(const struct model *model, int samples, const char *feature_layer,
                              struct error *error);

#endif
