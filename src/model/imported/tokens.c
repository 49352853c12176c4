#include "model/imported/tokens.h"

#include "graph/ops/views.h"
#include "model/imported/arguments.h"

static json_int_t extent_in(const json_t *record, size_t axis)
{
    return json_integer_value(json_array_get(json_object_get(record, "shape"), axis));
}

static size_t rank_in(const json_t *record)
{
    return json_array_size(json_object_get(record, "shape"));
}

int imported_resolve_vocabulary(const struct exported *exported, struct config *config,
                                struct error *error)
{
    if (!config_has(config, "data.context") || config_has(config, "data.vocabulary"))
        return 0;

    for (size_t i = 0; i < TRANSLATION_MAX_OUTPUTS; i++) {
        const json_t *record = translated_output(exported->graphs[EXPORTED_TRAINING], i);
        const json_int_t classes = rank_in(record) > 1 ? extent_in(record, rank_in(record) - 1) : 0;

        if (classes > 1)
            return config_set(config, "data.vocabulary", text_real((double)classes).text, error);
    }
    return 0;
}

static void check_input(struct graph *graph, const json_t *record, int context)
{
    if (dtype_is_real(json_string_value(json_object_get(record, "dtype"))) || rank_in(record) != 2)
        graph_fail(graph, "the data is tokens, so the model must take whole numbers of shape "
                          "[batch, context]; save it with an example of those");
    else if (extent_in(record, 1) >= 0 && extent_in(record, 1) != context)
        graph_fail(graph,
                   "the model was saved for a context of %lld, but data.context is %d; set "
                   "data.context=%lld, or save it with an example of %d tokens",
                   extent_in(record, 1), context, extent_in(record, 1), context);
}

/* Whether the value is logits of that shape, or the same with the tokens of all samples in a row.
 */
static bool are_logits(const struct graph *graph, int value, struct shape wanted)
{
    const struct shape flat = SHAPE(wanted.extents[0] * wanted.extents[1], wanted.extents[2]);

    return value && (shape_equal(graph_shape(graph, value), wanted) ||
                     shape_equal(graph_shape(graph, value), flat));
}

void imported_token_graph(const struct model *model, struct graph *graph,
                          struct translation *translation, struct model_ends *ends)
{
    const json_t *inputs = json_object_get(translated_graph(model, translation->mode), "inputs");
    const bool has_loss = json_array_size(inputs) > 1;
    const struct shape wanted =
        SHAPE(ends->samples, sample_context(&model->form), model->form.outputs);
    const int *outputs = translation->outputs;

    for (size_t i = 0; i < json_array_size(inputs); i++)
        check_input(graph, json_array_get(inputs, i), sample_context(&model->form));
    translation->inputs[0] = ends->input;
    translation->inputs[1] = translation->token_loss.targets = has_loss ? ends->target : 0;
    translate(model, graph, translation);
    if (graph->failed)
        return;

    for (int i = has_loss ? TRANSLATION_MAX_OUTPUTS - 1 : 0; i >= 0; i--) {
        if (outputs[i] && has_loss && graph_shape(graph, outputs[i]).rank == 0)
            ends->loss = outputs[i];
        else if (are_logits(graph, outputs[i], wanted))
            ends->outputs = outputs[i];
    }

    if (has_loss && !ends->loss)
        graph_fail(graph, "the model takes a second tensor, which stint takes for the targets, but "
                          "returns no loss; save it with an example of the ids alone");
    if (!has_loss && !ends->outputs)
        graph_fail(
            graph,
            "the model returns a tensor of shape %s, but logits for each token have %s; if it "
            "gives those only with the targets, save it with an example of both, and leave "
            "data.vocabulary at auto",
            shape_text(graph_shape(graph, outputs[0])).text, shape_text(wanted).text);
    if (ends->loss && ends->loss == translation->token_loss.loss &&
        are_logits(graph, translation->token_loss.logits, wanted)) {
        ends->outputs = translation->token_loss.logits;
        ends->loss = 0;
    }
}
