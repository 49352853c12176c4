/* Finds the runs of layers that one operation can do together. Private to src/model/. */
#ifndef STINT_MODEL_FUSION_H
#define STINT_MODEL_FUSION_H

#include "model/model.h"

/* A layer and those after it that are fused into it. Numbers are indices of layers. */
struct unit {
    const struct layer *layer; /* NULL where no unit ends */
    int skip;                  /* whose output is added, or NONE */
    bool relu;
    bool pool;
    const struct layer *gate; /* a GELU or SiLU, or NULL */
    int last;
};

/* Gives an array with each unit at the index of its last layer, which is a valid order to run them
 * in. The caller frees it. */
struct unit *fusion_find(const struct model *model, struct error *error);

#endif
