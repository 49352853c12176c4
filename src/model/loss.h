/* Which loss a run minimises. */
#ifndef STINT_MODEL_LOSS_H
#define STINT_MODEL_LOSS_H

#include "backend/op.h"
#include "config/config.h"
#include "model/form.h"

extern const struct config_key loss_keys[];

/* False while loss.name is auto, when the targets decide. */
bool loss_is_chosen(const struct config *config, enum op_loss *loss);

/* Settles loss.name=auto, and refuses a loss that does not suit the targets. */
int loss_resolve(struct config *config, enum target_kind target, struct error *error);

#endif
