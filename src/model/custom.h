/* The layers that a user's program has registered. Private to src/model/. */
#ifndef STINT_MODEL_CUSTOM_H
#define STINT_MODEL_CUSTOM_H

#include "config/part.h"
#include "model/model.h"

extern struct user_parts custom_layers;

/* Has the user's function add the layer's tensors to the model, and say what it makes of the shape
 * that the layer has from its input. */
int custom_set_up(struct model *model, struct layer *layer, struct stint_shape *out,
                  struct error *error);

#endif
