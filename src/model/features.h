/* Features: the output of one layer or module, which a plan can hand out beside the model's own. */
#ifndef STINT_MODEL_FEATURES_H
#define STINT_MODEL_FEATURES_H

#include "model/model.h"

/* Not a layer, but what the last linear layer or convolution is given. The name is timm's. */
#define FEATURES_PRE_LOGITS "pre_logits"

/* A walk over the names of a model's layers, which keeps the nearest to the wanted one. */
struct feature_search {
    const char *wanted;
    char nearest[NAME_BYTES];
};

/* Whether the layer is the wanted one, or lies in the wanted module. */
bool features_match(struct feature_search *search, const char *layer);

/* Fails the graph, after a search that has found nothing. Returns 0. */
int features_refuse(const struct feature_search *search, struct graph *graph);

/* For a named or described model, from each layer's value. The result has the samples first, and
 * then PyTorch's axes. */
int features_of_layers(const struct model *model, struct graph *graph, const int *values,
                       const char *wanted);

#endif
