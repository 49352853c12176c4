#include "model/fusion.h"

#include "model/graph.h"

#include <stdlib.h>
#include <string.h>

struct use {
    int count;
    int user;
    bool claimed; /* this layer is part of an earlier layer's unit */
};

static bool is_plain_pool(const struct layer *layer)
{
    const struct window plain = window_square(2, 2, 0);

    return memcmp(&layer->window, &plain, sizeof plain) == 0;
}

/* Extends the unit by the next layer, if that is of this kind and nothing else needs the value
 * between them. */
static bool absorb(const struct model *model, struct use *uses, struct unit *unit,
                   enum layer_kind kind)
{
    const int next = uses[unit->last].user;
    const struct layer *layer = &model->layers[next];

    if (uses[unit->last].count != 1 || uses[next].claimed || layer->kind != kind ||
        (kind == LAYER_MAX_POOL && !is_plain_pool(layer)))
        return false;

    if (kind == LAYER_ADD)
        unit->skip = layer->inputs[layer->inputs[0] == unit->last];
    uses[next].claimed = true;
    unit->last = next;
    return true;
}

static struct unit unit_from(const struct model *model, struct use *uses, int first)
{
    const struct layer *layer = &model->layers[first];
    const bool product = layer->kind == LAYER_CONVOLUTION || layer->kind == LAYER_LINEAR;
    const bool norm = layer->kind == LAYER_BATCH_NORM;
    struct unit unit = {layer, NONE, layer->kind == LAYER_RELU, false, NULL, first};

    if (layer->kind == LAYER_GELU || layer->kind == LAYER_SILU ||
        (product &&
         (absorb(model, uses, &unit, LAYER_GELU) || absorb(model, uses, &unit, LAYER_SILU)))) {
        unit.gate = &model->layers[unit.last];
        return unit;
    }

    if (layer->kind == LAYER_ADD)
        unit.skip = layer->inputs[1];
    if (product || norm)
        absorb(model, uses, &unit, LAYER_ADD);
    if (product || norm || layer->kind == LAYER_ADD)
        unit.relu = absorb(model, uses, &unit, LAYER_RELU);
    if (norm && unit.skip == NONE)
        unit.pool = absorb(model, uses, &unit, LAYER_MAX_POOL);
    return unit;
}

struct unit *fusion_find(const struct model *model, struct error *error)
{
    struct use *uses = memory_allocate((size_t)model->layer_count, sizeof *uses, error);
    struct unit *units =
        uses ? memory_allocate((size_t)model->layer_count, sizeof *units, error) : NULL;

    for (int i = 0; units && i < model->layer_count; i++) {
        for (int which = 0; which < 2; which++) {
            const int input = model->layers[i].inputs[which];

            if (input != NONE)
                uses[input] = (struct use){uses[input].count + 1, i, false};
        }
    }

    for (int i = 0; units && i < model->layer_count; i++) {
        if (!uses[i].claimed) {
            const struct unit unit = unit_from(model, uses, i);

            units[unit.last] = unit;
        }
    }
    free(uses);
    return units;
}
