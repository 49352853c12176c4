#include "model/imported/translate.h"

#include "model/imported/arguments.h"
#include "model/imported/features.h"
#include "model/imported/node.h"

#include <stdlib.h>
#include <string.h>

/* What is known of each tensor of the file's table. */
struct place {
    int tensor; /* in the model's, or NONE */
    int variable;
};

struct translator {
    struct importer importer;
    const struct model *model;
    struct translation *translation;
    json_t *json;
    struct place *places;
    struct imported_features features;
    json_t *faults; /* for each kind of fault: [the first node with it, how many have it] */
};

/* In PyTorch's shape. */
static int load_tensor(const struct model *model, struct graph *graph, int index)
{
    const struct tensor *tensor = &model->tensors[index];
    const struct shape shape = tensor->shape;

    if (!tensor->is_kernel) {
        const int value = model_load(model, graph, index, shape);

        /* A mean over the slots may leave a count a little off. */
        return tensor->kind == TENSOR_RUNNING && !dtype_is_real(tensor->source->dtype)
                   ? graph_map(graph, FUNCTION_ROUND, value, 0, 0)
                   : value;
    }

    const int64_t width = shape.extents[shape.rank - 1];
    const int stored =
        model_load(model, graph, index,
                   SHAPE(shape.extents[0], tensor->places / width, width, tensor->channels));
    return graph_reshape(graph, graph_permute(graph, stored, ORDER(0, 3, 1, 2)), shape);
}

static int load_place(struct translator *translator, struct place *place)
{
    struct importer *importer = &translator->importer;

    if (!place->variable && place->tensor != NONE)
        place->variable =
            variable_of(importer, load_tensor(translator->model, importer->graph, place->tensor));
    return place->variable;
}

static int load(struct importer *importer, const char *name)
{
    struct translator *translator = (struct translator *)importer;
    const json_t *index = json_object_get(json_object_get(translator->json, "tensors"), name);

    if (!index)
        import_refuse(importer,
                      "a result of an earlier operation, %.80s, that stint does not compute", name);

    const int variable = load_place(translator, &translator->places[json_integer_value(index)]);
    if (variable) {
        importer->variables[variable].dtype =
            translator->model->exported->tensors[json_integer_value(index)].dtype;
        importer->variables[variable].frozen =
            translator->model->tensors[translator->places[json_integer_value(index)].tensor].kind ==
            TENSOR_FROZEN_RUNNING;
    }
    return variable;
}

/* Once something is unsupported, shapes after it are guesses, and what they lead to is no news. */
static void note_fault(struct translator *translator)
{
    struct importer *importer = &translator->importer;
    struct error *error = importer->graph->error;
    const bool is_first = json_object_size(translator->faults) == 0;

    if (importer->unsupported || is_first) {
        error_prepend(error, "%.100s%s", exported_text(importer->node, "op"),
                      !error->message[0]      ? ""
                      : importer->unsupported ? " with "
                                              : ", as ");

        json_t *fault = json_object_get(translator->faults, error->message);
        if (fault)
            json_array_set_new(fault, 1,
                               json_integer(json_integer_value(json_array_get(fault, 1)) + 1));
        else
            json_object_set_new_nocheck(translator->faults, error->message,
                                        json_pack("[Oi]", importer->node, 1));
    }
    importer->unsupported = importer->graph->failed = false;
}

static void list_faults(const struct translator *translator)
{
    struct graph *graph = translator->importer.graph;
    size_t left = json_object_size(translator->faults);
    const char *what;
    json_t *fault;

    graph->failed = false;
    graph_fail(graph, "stint cannot compute these operations of the model; docs/importing.md lists "
                      "those that it can:");
    json_object_foreach(translator->faults, what, fault)
    {
        const json_t *node = json_array_get(fault, 0);
        const json_int_t more = json_integer_value(json_array_get(fault, 1)) - 1;
        const char *module = exported_text(node, "module");

        if (strlen(graph->error->message) > sizeof graph->error->message * 3 / 4) {
            error_append(graph->error, "\n  and %zu more", left);
            return;
        }
        left--;
        error_append(graph->error, "\n  %s: in %.100s (%.50s)", what,
                     module[0] ? module : "the model", exported_text(node, "class"));
        if (exported_text(node, "source")[0])
            error_append(graph->error, " at %.100s", exported_text(node, "source"));
        if (more > 0)
            error_append(graph->error, ", and in %lld more place%s", more, text_plural(more));
    }
}

/* Whether it came to its end. */
static bool attempt(struct importer *importer, void (*action)(struct importer *importer))
{
    if (setjmp(importer->escape))
        return false;
    action(importer);
    return true;
}

static void bind_inputs(struct importer *importer)
{
    const struct translator *translator = (struct translator *)importer;
    const json_t *inputs = json_object_get(translator->json, "inputs");

    for (size_t i = 0; i < MIN_OF(json_array_size(inputs), 2); i++)
        bind_record(importer, json_array_get(inputs, i),
                    variable_of(importer, translator->translation->inputs[i]));
}

static int named(struct importer *importer, const char *name)
{
    return name ? variable_read(importer, variable_named(importer, name)) : 0;
}

static void store_buffer(struct translator *translator, const struct place *place)
{
    struct importer *importer = &translator->importer;
    const struct tensor *tensor = &translator->model->tensors[place->tensor];
    const struct variable variable = importer->variables[place->variable];
    const bool moves_once = variable.version == 0;

    if (moves_once && !variable.statistic)
        return;
    if (tensor_is_parameter(tensor))
        import_refuse(
            importer,
            "the model changes its parameter %s in forward(); make that a buffer, or change a copy",
            tensor->name);
    if (tensor->kind != TENSOR_RUNNING)
        return;

    model_store(translator->model, importer->graph, place->tensor,
                moves_once ? variable.statistic : variable_read(importer, place->variable));
    if (translator->translation->momenta)
        translator->translation->momenta[place->tensor] = moves_once ? (float)variable.momentum : 1;
}

static void finish(struct importer *importer)
{
    struct translator *translator = (struct translator *)importer;
    struct translation *translation = translator->translation;
    const json_t *outputs = json_object_get(translator->json, "outputs");
    const char *name;
    json_t *index;

    for (size_t i = 0; i < TRANSLATION_MAX_OUTPUTS; i++)
        translation->outputs[i] = named(importer, json_string_value(json_array_get(outputs, i)));
    if (!importer->training)
        return;

    json_object_foreach(json_object_get(translator->json, "mutations"), name, index) variable_write(
        importer, load_place(translator, &translator->places[json_integer_value(index)]),
        named(importer, name));
    for (int i = 0; i < translator->model->exported->tensor_count; i++) {
        if (translator->places[i].variable)
            store_buffer(translator, &translator->places[i]);
    }
}

static void read_features(struct importer *importer)
{
    const struct translator *translator = (struct translator *)importer;
    struct translation *translation = translator->translation;

    translation->features =
        imported_features_read(importer, translator->features.name, translation->feature_layer);
}

static void translate_all(struct translator *translator)
{
    struct importer *importer = &translator->importer;
    const json_t *nodes = json_object_get(translator->json, "nodes");
    bool going = attempt(importer, bind_inputs);

    for (size_t i = 0; going && i < json_array_size(nodes); i++) {
        importer->node = json_array_get(nodes, i);
        importer->graph->layer = imported_layer_name(importer->node);
        if (attempt(importer, translate_node)) {
            going = importer->node != translator->features.node || attempt(importer, read_features);
            continue;
        }
        if (importer->graph->error->status != STINT_BAD_INPUT ||
            importer->graph->node_count == MAX_NODES)
            return;
        note_fault(translator);
        going = attempt(importer, stand_in_for_node);
    }

    if (json_object_size(translator->faults) > 0)
        list_faults(translator);
    else if (going)
        attempt(importer, finish);
}

void translate(const struct model *model, struct graph *graph, struct translation *translation)
{
    const struct exported *exported = model->exported;
    struct translator translator = {
        .importer = {.graph = graph,
                     .samples = translation->samples,
                     .training = translation->mode == EXPORTED_TRAINING,
                     .derives = !exported->graphs[translation->mode],
                     .derandomizes = translation->derandomizes,
                     .is_language_model = sample_has_tokens(&model->form),
                     .names = json_object(),
                     .token_loss = &translation->token_loss,
                     .load = load},
        .model = model,
        .translation = translation,
        .json = translated_graph(model, translation->mode),
        .places =
            memory_allocate((size_t)exported->tensor_count, sizeof(struct place), graph->error),
        .faults = json_object(),
    };

    graph->failed |= !translator.places;
    if (translation->feature_layer)
        translator.features =
            imported_features_find(translator.json, translation->feature_layer, graph);
    if (translator.places && !graph->failed) {
        for (int i = 0; i < exported->tensor_count; i++)
            translator.places[i].tensor = NONE;
        for (int i = 0; i < model->tensor_count; i++)
            translator.places[model->tensors[i].source - exported->tensors].tensor = i;
        translate_all(&translator);
    }

    json_decref(translator.faults);
    json_decref(translator.importer.names);
    free(translator.importer.variables);
    free(translator.importer.list);
    free(translator.places);
}

const json_t *translated_output(const json_t *json, size_t output)
{
    const json_t *name = json_array_get(json_object_get(json, "outputs"), output);
    const json_t *nodes = json_object_get(json, "nodes");

    for (size_t i = json_array_size(nodes); i-- > 0;) {
        const json_t *records = json_object_get(json_array_get(nodes, i), "outputs");

        for (size_t j = 0; j < json_array_size(records); j++) {
            if (json_equal(json_object_get(json_array_get(records, j), "name"), name))
                return json_array_get(records, j);
        }
    }
    return NULL;
}
