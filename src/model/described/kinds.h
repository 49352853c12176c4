/* The items that model.layers may list, and their keys. Private to src/model/. */
#ifndef STINT_MODEL_DESCRIBED_KINDS_H
#define STINT_MODEL_DESCRIBED_KINDS_H

#include "model/custom.h"

/* An item is a layer of the same kind, but a block takes the place of the input. */
#define ITEM_BLOCK LAYER_INPUT

extern const struct config_kind item_kinds[LAYER_CUSTOM];

/* The registered layers follow them. */
#define ITEM_CHOICES                                                                               \
    {                                                                                              \
        item_kinds, sizeof item_kinds[0], LAYER_CUSTOM, &custom_layers.choices                     \
    }

const char *item_kind_name(const struct config_item *item);

/* The layer that an item's settings describe, but for its inputs and its name. `channels` are its
 * input's, and `targets` is the number of outputs that the data needs. */
int item_layer(const struct config_item *item, int channels, int targets, struct layer *layer,
               struct error *error);

/* Whether it takes its number of outputs from the data. */
bool item_fits_targets(const struct config_item *item);

#endif
