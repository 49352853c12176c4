#include "model/narrow.h"

#include "base/memory.h"

#include <stdlib.h>

/* What becomes of a layer's output. */
struct fate {
    bool used_whole;
    bool narrow;
    int whole; /* the new layers that have it, and its first token; 0 until there is one */
    int first;
};

static bool is_by_token(const struct layer *layer)
{
    const enum layer_kind kind = layer->kind;

    return layer->shape.tokens &&
           (kind == LAYER_LINEAR || kind == LAYER_LAYER_NORM || kind == LAYER_RELU ||
            kind == LAYER_GELU || kind == LAYER_SILU || kind == LAYER_DROPOUT || kind == LAYER_ADD);
}

static void find_fates(const struct model *model, struct fate *fates)
{
    fates[model->layer_count - 1].used_whole = true;
    for (int i = model->layer_count - 1; i >= 0; i--) {
        const struct layer *layer = &model->layers[i];

        fates[i].narrow = !fates[i].used_whole && is_by_token(layer);
        for (int which = 0; which < 2; which++) {
            if (layer->inputs[which] != NONE && !fates[i].narrow &&
                layer->kind != LAYER_CLASS_TOKEN)
                fates[layer->inputs[which]].used_whole = true;
        }
    }
}

static int append(struct model *narrowed, const struct layer *layer, bool narrow)
{
    struct layer *added = &narrowed->layers[narrowed->layer_count];

    *added = *layer;
    if (narrow)
        added->shape.height = added->shape.width = 1;
    return narrowed->layer_count++;
}

/* A layer that takes the first token is named for the one that it takes it from. */
static int first_token_of(struct model *narrowed, struct fate *fate)
{
    if (fate->first == 0) {
        fate->first = append(narrowed, &narrowed->layers[fate->whole], true);

        struct layer *layer = &narrowed->layers[fate->first];
        layer->kind = LAYER_CLASS_TOKEN;
        layer->inputs[0] = fate->whole;
        layer->inputs[1] = NONE;
        for (int which = 0; which < LAYER_TENSORS; which++)
            layer->tensors[which] = NONE;
    }
    return fate->first;
}

int narrow_model(struct model *narrowed, const struct model *model, struct error *error)
{
    const size_t count = (size_t)model->layer_count;
    struct fate *fates = memory_allocate(count, sizeof *fates, error);

    *narrowed = *model;
    narrowed->layer_count = 0;
    narrowed->layers = fates ? memory_allocate(2 * count, sizeof *narrowed->layers, error) : NULL;
    if (!narrowed->layers) {
        free(fates);
        return -1;
    }

    find_fates(model, fates);
    for (size_t i = 0; i < count; i++) {
        struct layer layer = model->layers[i];

        layer.first_only = !fates[i].used_whole;
        if (layer.kind == LAYER_CLASS_TOKEN && fates[layer.inputs[0]].narrow)
            layer.kind = LAYER_FLATTEN;
        for (int which = 0; which < 2 && layer.inputs[which] != NONE; which++) {
            struct fate *input = &fates[layer.inputs[which]];

            layer.inputs[which] = fates[i].narrow ? first_token_of(narrowed, input) : input->whole;
        }

        fates[i].whole = append(narrowed, &layer, fates[i].narrow);
        fates[i].first = fates[i].narrow ? fates[i].whole : 0;
    }
    free(fates);
    return 0;
}
