/* How evenly the training files' samples are spread over their classes, and the weights that
 * even them out. */
#ifndef STINT_DATA_LOAD_BALANCE_H
#define STINT_DATA_LOAD_BALANCE_H

#include "data/data.h"

/* Collective, with one outcome, for targets that are classes. Returns 1 if the commonest class has
 * over twice the samples of the rarest that occurs, and else 0. Samples that are held out count
 * too, so that all folds agree. */
int balance_is_uneven(const struct data *data, struct error *error);

/* Collective, with one outcome. If loss.class_weights is "balanced", it finds the weights from the
 * samples that are trained on, as scikit-learn does. A class without any gets 1. */
int balance_weigh_classes(struct data *data, struct error *error);

/* The loss's weight for each class, whether listed or found; NULL if there are none. */
const double *balance_class_weights(const struct data *data);

/* For a checkpoint: the weights that were found, or NULL. */
const double *balance_found_weights(const struct data *data);

/* Whether they are wanted but not yet known, as in a trained model's data; and zeros for
 * the caller to fill with them, which the data owns. */
bool balance_lacks_weights(const struct data *data);
double *balance_make_room(struct data *data, struct error *error);

#endif
