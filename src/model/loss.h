/* Which loss a run minimises. */
#ifndef STINT_MODEL_LOSS_H
#define STINT_MODEL_LOSS_H

#include "config/config.h"
#include "graph/graph.h"
#include "model/sample_shape.h"

/* The options of registered losses are added to its end. */
extern struct config_key loss_keys[];

/* False if loss.name is auto or model, which say nothing of the targets. A loss that no
 * kernel computes, such as a registered one, gives the one that takes the same targets. */
bool loss_is_chosen(const struct config *config, enum op_loss *loss);

/* Whether it is one for real values. */
bool loss_is_for_values(enum op_loss loss);

/* Whether loss.class_weights is "balanced", and so leaves the weights to the data. */
bool loss_balances_classes(const struct config *config);

/* Settles loss.name=auto, and refuses a loss that does not suit the targets or the model, which
 * may have its `own`. */
int loss_resolve(struct config *config, const struct sample_shape *form, bool own,
                 struct error *error);

/* Those of a resolved config. */
struct loss_settings loss_settings(const struct config *config);

#endif
