#include "model/features.h"

#include "graph/ops/views.h"

#include <stdio.h>
#include <string.h>

bool features_match(struct feature_search *search, const char *layer)
{
    const char *wanted = search->wanted;
    char module[NAME_BYTES];

    snprintf(module, sizeof module, "%s", layer);
    for (char *end = strchr(module, '\0'); end; end = strrchr(module, '.')) {
        *end = '\0';
        if (strcmp(module, wanted) == 0)
            return true;
        if (!search->nearest[0] ||
            text_distance(wanted, module) < text_distance(wanted, search->nearest))
            memcpy(search->nearest, module, sizeof module);
    }
    return false;
}

int features_refuse(const struct feature_search *search, struct graph *graph)
{
    return graph_fail(graph,
                      "--features: the model has no layer '%.160s'; did you mean '%s'? stint check "
                      "lists the layers, and " FEATURES_PRE_LOGITS " is the input of the last one",
                      search->wanted, search->nearest);
}

/* An image of one pixel is a vector, and one of a single row is a signal. */
static struct shape pytorch_shape(int64_t samples, struct layer_shape shape)
{
    if (shape_pixels(shape) == 1)
        return SHAPE(samples, shape.channels);
    if (shape.tokens)
        return SHAPE(samples, shape_pixels(shape), shape.channels);
    if (shape.depth > 0)
        return SHAPE(samples, shape.channels, shape.depth, shape.height, shape.width);
    return shape.height == 1 ? SHAPE(samples, shape.channels, shape.width)
                             : SHAPE(samples, shape.channels, shape.height, shape.width);
}

static int in_pytorch_order(struct graph *graph, int value, struct layer_shape shape)
{
    const int64_t samples = graph_shape(graph, value).extents[0];
    const int64_t places = (int64_t)shape_pixels(shape) * MAX_OF(shape.folded, 1);

    if (!shape.tokens) {
        const struct shape rows =
            SHAPE(samples, places, graph_count(graph, value) / samples / places);

        value = graph_permute(graph, graph_reshape(graph, value, rows), ORDER(0, 2, 1));
    }
    return graph_reshape(graph, value, pytorch_shape(samples, shape));
}

int features_of_layers(const struct model *model, struct graph *graph, const int *values,
                       const char *wanted)
{
    struct feature_search search = {wanted};
    int found = NONE;

    for (int i = 0; i < model->layer_count; i++)
        found = features_match(&search, model->layers[i].name) ? i : found;
    if (found == NONE && strcmp(wanted, FEATURES_PRE_LOGITS) == 0)
        found = model->layers[model_head(model)].inputs[0];
    if (found == NONE)
        return features_refuse(&search, graph);
    return in_pytorch_order(graph, values[found], model->layers[found].shape);
}
