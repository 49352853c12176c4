/* Gives tensors the names that a model has for them, where another library has named them. */
#ifndef STINT_STORE_WEIGHTS_RENAMING_H
#define STINT_STORE_WEIGHTS_RENAMING_H

#include "model/model.h"
#include "store/weights/state_dict.h"

/* Whether the dict is that of one of transformers' ViTs. */
bool renaming_has_transformers_vit(const struct state_dict *dict);

/* Joins queries, keys and values too, where the model has one tensor for them. `*library` becomes
 * the one whose names the dict had, or NULL if that is the model's own. */
int renaming_apply(struct state_dict *dict, const struct model *model, const char **library,
                   struct error *error);

#endif
