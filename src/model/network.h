/* Builds a named or described model, a layer at a time. */
#ifndef STINT_MODEL_NETWORK_H
#define STINT_MODEL_NETWORK_H

#include "model/layer.h"

/* After a failure further layers are ignored, so a builder needs one check, at its end. */
struct network {
    struct model *model;
    struct error *error;
    bool failed;
};

/* Starts a model whose layer 0 is the input. */
struct network network_begin(const struct sample_shape *form, struct error *error);

/* Adds a layer with the given settings after `input`, and returns its index. A second input, for a
 * layer that takes one, is settings.inputs[1]. */
int network_add(struct network *network, int input, struct layer settings, const char *name_format,
                ...) PRINTF_LIKE(4, 5);

/* Adds multi-head attention as timm has it: <name>.qkv, the heads, and <name>.proj. Of the settings
 * it reads `heads`, `start` and, for qkv, `bias`. */
int network_add_attention(struct network *network, int input, struct layer settings,
                          const char *name);

/* Ends the building, and says in the error which layer it is about. */
void network_fail(struct network *network, const char *layer, const char *kind);

/* Lays the tensors out, and hands the model over; NULL after any failure. */
struct model *network_end(struct network *network);

#endif
