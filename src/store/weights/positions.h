/* Resizes a ViT's position embedding for pictures of another size. */
#ifndef STINT_STORE_WEIGHTS_POSITIONS_H
#define STINT_STORE_WEIGHTS_POSITIONS_H

#include "model/model.h"
#include "store/weights/state_dict.h"

/* Both are bicubic, as torch.nn.functional.interpolate() has it. */
enum positions_way {
    POSITIONS_AS_TIMM,        /* with antialias=True */
    POSITIONS_AS_TRANSFORMERS /* without */
};

/* Rows and columns of patches. */
struct positions_change {
    int from[2];
    int to[2];
};

/* `sides` are those of the pictures that the weights were made for, or zeros if those are unknown,
 * and then taken to be square. Returns 1 if it has resized the dict's embedding for the model, 0 if
 * there is no need or no way, and else -1. */
int positions_resize(struct state_dict *dict, const struct model *model, const int64_t sides[2],
                     enum positions_way way, struct positions_change *change, struct error *error);

#endif
