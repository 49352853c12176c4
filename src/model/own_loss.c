#include "model/own_loss.h"

#include "base/text.h"
#include "model/exported/dtype.h"

#include <stdlib.h>
#include <string.h>

#define ADVICE "; have forward() return its outputs beside the loss, computed from the input alone"

bool own_loss_takes_target(const struct exported *exported, bool *is_whole)
{
    const json_t *target =
        json_array_get(json_object_get(exported->graphs[EXPORTED_TRAINING], "inputs"), 1);
    const struct exported_dtype *dtype = exported_dtype_named(exported_text(target, "dtype"));

    *is_whole = dtype && dtype->whole && strcmp(dtype->name, "bool") != 0;
    return target != NULL;
}

/* Returns 1 if the outputs or the features are computed from the target, 0 if not, and else -1. */
static int reads_target(const struct graph *graph, const struct model_ends *ends,
                        struct error *error)
{
    bool *reached = memory_allocate((size_t)graph->value_count, sizeof *reached, error);

    if (!reached)
        return -1;

    reached[ends->target] = true;
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        bool reads = false;

        for (int role = 0; role < ROLE_COUNT; role++)
            reads |= ((node->reads & ~node->shapes) >> role & 1) && reached[node->at[role]];
        for (int role = 0; reads && role < ROLE_COUNT; role++)
            reached[node->at[role]] |= node->writes >> role & 1;
    }

    const bool found =
        (ends->outputs && reached[ends->outputs]) || (ends->features && reached[ends->features]);
    free(reached);
    return found;
}

int own_loss_check_prediction(const struct model *model, int samples, const char *feature_layer,
                              struct error *error)
{
    if (model->lacks_outputs && !feature_layer)
        return error_input(error,
                           "the model returns only its loss, or no tensor with the %d output%s for "
                           "each sample that the targets need" ADVICE,
                           model->form.outputs, text_plural(model->form.outputs));
    if (!model->has_own_loss)
        return 0;

    struct graph *graph = graph_create(PRECISION_FP32, error);
    struct model_ends ends = {samples, .feature_layer = feature_layer};

    if (graph)
        model_build(model, graph, &ends);

    const int found = graph && !graph->failed ? reads_target(graph, &ends, error) : -1;
    graph_destroy(graph);
    if (found > 0 && feature_layer)
        return error_input(error,
                           "the model's outputs, or those of %.160s, depend on the target, which a "
                           "prediction lacks; compute them from the input alone",
                           feature_layer);
    if (found > 0)
        return error_input(
            error, "the model's outputs depend on the target, which a prediction lacks" ADVICE);
    return found;
}
