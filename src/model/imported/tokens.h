/* The two ends of an imported language model. */
#ifndef STINT_MODEL_IMPORTED_TOKENS_H
#define STINT_MODEL_IMPORTED_TOKENS_H

#include "model/imported/translate.h"

/* Before the data is opened: settles data.vocabulary=auto by the logits that the model returns. */
int imported_resolve_vocabulary(const struct exported *exported, struct config *config,
                                struct error *error);

/* Translates the model for tokens, and fills in `ends`. A loss of its own that is the plain cross
 * entropy is left to the plan, which fuses it with the output layer. */
void imported_token_graph(const struct model *model, struct graph *graph,
                          struct translation *translation, struct model_ends *ends);

#endif
