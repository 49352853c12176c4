#include "model/imported/imported.h"

#include "graph/ops/ports.h"
#include "graph/passes/passes.h"
#include "model/freeze.h"
#include "model/imported/ends.h"
#include "model/imported/modules.h"
#include "model/imported/translate.h"

#include <math.h>
#include <stdlib.h>

enum {
    PYTORCH_IGNORE_INDEX = -100
};

/* As PyTorch's optimizers do, a run leaves alone a parameter that no gradient reaches. */
static void settle_kinds(struct model *model, const struct graph *graph, const float *momenta,
                         bool *reached)
{
    const size_t line = OP_ALIGNMENT;

    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->operation == &store_operation && node->backward)
            reached[node->place.offset / line] = true;
    }

    for (int i = 0; i < model->tensor_count; i++) {
        struct tensor *tensor = &model->tensors[i];

        tensor->momentum = momenta[i];
        if (tensor->kind == TENSOR_RUNNING && isnan(momenta[i]))
            tensor->kind = TENSOR_FROZEN_RUNNING;
        if (tensor->kind == TENSOR_TRAINED && !reached[tensor->offset * sizeof(float) / line])
            tensor->kind = TENSOR_FROZEN;
    }
}

/* Builds a graph once, to refuse what cannot be built and to learn what training changes. */
static int try_graph(struct model *model, bool training, struct error *error)
{
    const json_t *least =
        json_array_get(json_object_get(translated_graph(model, EXPORTED_TRAINING), "batches"), 0);
    struct graph *graph = graph_create(PRECISION_FP32, error);
    float *momenta = memory_allocate((size_t)model->tensor_count, sizeof *momenta, error);
    bool *reached =
        memory_allocate(model->running_end * sizeof(float) / OP_ALIGNMENT, sizeof *reached, error);
    struct model_ends ends = {
        .samples = model->fixed_samples
                       ? model->fixed_samples
                       : (int)MIN_OF(MAX_OF(json_integer_value(least), 2), INT32_MAX),
        .training = training,
        .momenta = momenta};
    int result = -1;

    if (graph && momenta && reached) {
        for (int i = 0; i < model->tensor_count; i++)
            momenta[i] = NAN;
        model_build(model, graph, &ends);
        if (!graph->failed && training) {
            const int objective = ends.loss ? ends.loss : ends.outputs;

            modules_measure(model, graph, ends.samples);
            graph_seed(graph, objective, graph_fill(graph, 1, graph_shape(graph, objective)));
            pass_differentiate(graph, true);
            settle_kinds(model, graph, momenta, reached);
        }
        model->has_own_loss =
            json_array_size(json_object_get(translated_graph(model, EXPORTED_TRAINING), "inputs")) >
            1;
        model->lacks_outputs = !ends.outputs;
        result = graph->failed ? -1 : 0;
    }

    free(reached);
    free(momenta);
    graph_destroy(graph);
    return result;
}

static int complete(struct model *model, const struct config *config, struct error *error)
{
    if (modules_list(model, error) < 0 || freeze_check(model, config, error) < 0 ||
        freeze_apply(model, config, error) < 0)
        return -1;

    /* Unlike model.freeze, this leaves a batch norm's statistics moving, as in PyTorch. */
    for (struct tensor *tensor = model->tensors; tensor < model->tensors + model->tensor_count;
         tensor++) {
        if (tensor->kind == TENSOR_TRAINED && !tensor->source->requires_grad)
            tensor->kind = TENSOR_FROZEN;
    }

    model_lay_out(model);
    if (try_graph(model, true, error) < 0 || try_graph(model, false, error) < 0)
        return -1;
    if (model_trained_parameters(model) == 0)
        return error_input(error,
                           "no gradient reaches a parameter that is not frozen, so there is "
                           "nothing to train; look at requires_grad, detach() and torch.no_grad()");
    model_lay_out(model);
    return 0;
}

struct model *imported_model(struct exported *exported, const struct config *config,
                             const struct sample_shape *form, struct error *error)
{
    struct model *model = memory_allocate(1, sizeof *model, error);

    if (!model) {
        exported_destroy(exported);
        return NULL;
    }

    *model = (struct model){
        .front_end = imported_graph,
        .name = "model.file",
        .form = *form,
        .exported = exported,
        .ignore_index = config_has(config, "loss.ignore_index")
                            ? (int)config_integer(config, "loss.ignore_index")
                            : PYTORCH_IGNORE_INDEX,
        .fixed_samples = (int)MIN_OF(
            json_integer_value(json_object_get(exported->graphs[EXPORTED_TRAINING], "batch")),
            INT32_MAX)};
    if (complete(model, config, error) == 0)
        return model;
    model_destroy(model);
    return NULL;
}
