/* Builds the model that model.layers describes. Private to src/model/. */
#ifndef STINT_MODEL_DESCRIBED_DESCRIBED_H
#define STINT_MODEL_DESCRIBED_DESCRIBED_H

#include "model/graph.h"

void build_described(struct graph *graph, const struct config *config, int outputs);

#endif
