/* Translates one of an imported model's graphs, node by node. */
#ifndef STINT_MODEL_IMPORTED_TRANSLATE_H
#define STINT_MODEL_IMPORTED_TRANSLATE_H

#include "model/imported/importer.h"
#include "model/model.h"

enum {
    TRANSLATION_MAX_OUTPUTS = 16 /* any more are left out */
};

struct translation {
    enum exported_mode mode;
    int samples;
    bool derandomizes; /* as exported/types.h defines it for the check batch */
    int inputs[2];     /* as PyTorch has them */

    /* Unless NULL, gets each running tensor's momentum: 1 if its new value is stored whole. */
    float *momenta;
    struct own_token_loss token_loss;
    const char *feature_layer; /* or NULL */

    int outputs[TRANSLATION_MAX_OUTPUTS]; /* 0 for what is no tensor */
    int features;
};

/* The VALUE of one of a graph's outputs, or NULL. */
const json_t *translated_output(const json_t *json, size_t output);

/* The JSON that a mode is translated from. */
static inline json_t *translated_graph(const struct model *model, enum exported_mode mode)
{
    return model->exported->graphs[model->exported->graphs[mode] ? mode : EXPORTED_TRAINING];
}

/* In training, it also stores the buffers that change. A failure lists all that is unsupported. */
void translate(const struct model *model, struct graph *graph, struct translation *translation);

#endif
