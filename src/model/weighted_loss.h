/* The losses in which each sample has a weight: those of dense targets, whose places need not all
 * count, and relative L2. They are made of generic operations, and computed in fp32. */
#ifndef STINT_MODEL_WEIGHTED_LOSS_H
#define STINT_MODEL_WEIGHTED_LOSS_H

#include "model/model.h"

/* Two values with a float for each sample. A batch's loss is the sum of its `losses` over the sum
 * of its `weights`. A weight is at most about 1, unless a class's is larger. */
struct weighted_loss {
    int losses; /* each sample's mean, times its weight */
    int weights;
};

struct weighted_loss weighted_loss(const struct model *model, struct graph *graph,
                                   const struct model_ends *ends,
                                   const struct loss_settings *settings);

#endif
