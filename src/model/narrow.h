/* Leaves out work whose result nothing uses: layers that treat each token by itself, and lead only
 * to a class token, need take that token alone. In a vision transformer that is most of the last
 * block. Private to src/model/. */
#ifndef STINT_MODEL_NARROW_H
#define STINT_MODEL_NARROW_H

#include "model/model.h"

/* A model that computes the same. It shares the tensors, and its layers are the caller's to free.
 */
int narrow_model(struct model *narrowed, const struct model *model, struct error *error);

#endif
