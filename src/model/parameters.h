/* The tensors that each kind of layer owns, and how they start. Private to src/model/.
 *
 * Each function is given a layer whose shape is settled. It adds the tensors to the model, and sets
 * the layer's FLOPs. */
#ifndef STINT_MODEL_PARAMETERS_H
#define STINT_MODEL_PARAMETERS_H

#include "model/model.h"

/* A tensor that comes without a name gets PyTorch's usual one. */
int parameters_add(struct model *model, struct layer *layer, enum layer_tensor which,
                   struct tensor tensor, struct error *error);

typedef int parameters_rule(struct model *model, struct layer *layer, struct error *error);

parameters_rule parameters_of_convolution;
parameters_rule parameters_of_linear;
parameters_rule parameters_of_batch_norm;
parameters_rule parameters_of_layer_norm;
parameters_rule parameters_of_positions;

#endif
