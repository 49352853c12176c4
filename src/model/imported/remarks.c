#include "model/imported/remarks.h"

#include "base/text.h"
#include "model/freeze.h"
#include "model/imported/arguments.h"
#include "model/imported/translate.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_NAMED = 3
};

/* "a, b, c and 5 more" */
struct names {
    int count;
    char text[MAX_NAMED * (TENSOR_NAME_BYTES + 2) + 32];
};

static void add_name(struct names *names, const char *name)
{
    const size_t length = strlen(names->text);

    if (names->count++ < MAX_NAMED)
        snprintf(names->text + length, sizeof names->text - length, "%s%.*s",
                 length > 0 ? ", " : "", TENSOR_NAME_BYTES, name);
}

static void remark_on(const struct names *names, const char *remark, remark_sink *sink)
{
    char line[sizeof names->text + 256];
    char more[32] = "";

    if (names->count > MAX_NAMED)
        snprintf(more, sizeof more, " and %d more", names->count - MAX_NAMED);
    snprintf(line, sizeof line, "%s: %s%s", remark, names->text, more);
    if (names->count > 0)
        sink(line);
}

static const char *op_of(const json_t *node)
{
    return exported_text(node, "op");
}

static bool is_in_eval_mode(const json_t *node)
{
    const json_t *arguments = json_object_get(node, "args");

    if (strstr(op_of(node), "dropout"))
        return json_is_false(json_object_get(arguments, "train")) &&
               json_number_value(json_object_get(arguments, "p")) > 0;
    return strstr(op_of(node), "batch_norm") &&
           !json_is_true(json_object_get(arguments, "training"));
}

static const json_t *name_of_argument(const json_t *node, const char *argument)
{
    return json_object_get(json_object_get(json_object_get(node, "args"), argument), "value");
}

static bool is_among(const json_t *node, const char *ops)
{
    return name_is_among(op_of(node), strlen(op_of(node)), ops);
}

/* The node before `end` that computes the value of that name, or NULL for an input or a tensor.
 * Nodes that only reshape it are passed over, and `name` follows. */
static const json_t *origin_of(const json_t *nodes, size_t end, const json_t **name)
{
    while (end-- > 0) {
        const json_t *node = json_array_get(nodes, end);
        const json_t *output = json_array_get(json_object_get(node, "outputs"), 0);

        if (!json_equal(json_object_get(output, "name"), *name))
            continue;
        if (!is_among(node, "view|view_as|reshape|flatten|squeeze|unsqueeze|contiguous|detach|to"))
            return node;
        *name = name_of_argument(node, "self");
    }
    return NULL;
}

/* Whether that output comes straight from a softmax or a sigmoid. */
static bool gives_probabilities(const json_t *json, size_t output)
{
    const json_t *nodes = json_object_get(json, "nodes");
    const json_t *name = json_array_get(json_object_get(json, "outputs"), output);
    const json_t *node = origin_of(nodes, json_array_size(nodes), &name);

    return node && is_among(node, "softmax|_softmax|sigmoid|sigmoid_");
}

/* Whether that input is the target of a binary cross-entropy, which needs values from 0 to 1. */
static bool is_binary_target(const json_t *json, size_t input)
{
    const json_t *nodes = json_object_get(json, "nodes");
    const json_t *record = json_array_get(json_object_get(json, "inputs"), input);

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const json_t *name = name_of_argument(node, "target");

        if (is_among(node, "binary_cross_entropy|binary_cross_entropy_with_logits") &&
            !origin_of(nodes, i, &name) && json_equal(name, json_object_get(record, "name")))
            return true;
    }
    return false;
}

int imported_check_ranges(const struct model *model, const struct config *config,
                          struct error *error)
{
    if (!model->has_own_loss)
        return 0;

    const json_t *json = translated_graph(model, EXPORTED_TRAINING);
    if (is_binary_target(json, 0) && config_flag(config, "data.standardize_inputs") &&
        !config_has(config, "data.mean"))
        return error_input(
            error,
            "the model's binary cross-entropy needs inputs from 0 to 1, but they would arrive "
            "standardised; set data.mean=[0] and data.std=[1]");
    if (is_binary_target(json, 1) && model->form.target == TARGET_REAL &&
        config_flag(config, "data.standardize_targets"))
        return error_input(
            error,
            "the model's binary cross-entropy needs targets from 0 to 1, but they would arrive "
            "standardised; set data.standardize_targets=false");
    return 0;
}

static void remark_on_own_loss(const struct model *model, const json_t *json, remark_sink *sink)
{
    const bool has_values = model->form.target == TARGET_REAL;
    char line[256];

    snprintf(
        line, sizeof line,
        "the targets need %d output%s for each sample, and the model returns no such tensor "
        "beside its loss; so the loss is the only metric, and stint predict has nothing to give",
        model->form.outputs, text_plural(model->form.outputs));
    if (model->lacks_outputs && json_array_size(json_object_get(json, "outputs")) > 1)
        sink(line);
    if (!model->lacks_outputs && !has_values &&
        (gives_probabilities(json, 0) || gives_probabilities(json, 1)))
        sink("the model returns a softmax or a sigmoid beside its loss, but the metrics and "
             "predictions take logits; return those");
}

void imported_remarks(const struct model *model, const struct config *config, remark_sink *sink)
{
    if (!model->exported)
        return;

    const json_t *json = translated_graph(model, EXPORTED_TRAINING);
    const json_t *nodes = json_object_get(json, "nodes");
    struct names evaluating = {0};
    struct names unreached = {0};

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        if (is_in_eval_mode(json_array_get(nodes, i)))
            add_name(&evaluating, imported_layer_name(json_array_get(nodes, i)));
    }
    for (int i = 0; i < model->tensor_count; i++) {
        const struct tensor *tensor = &model->tensors[i];

        if (tensor->kind == TENSOR_FROZEN && tensor->source->requires_grad &&
            !freeze_names(config, tensor))
            add_name(&unreached, tensor->name);
    }

    if (!model->exported->graphs[EXPORTED_EVALUATION])
        sink("the file has no graph of eval(), so evaluation is derived from training's, with "
             "running statistics and without dropout");
    remark_on(&evaluating,
              "these layers were saved in eval() mode, so they train with frozen statistics and "
              "without dropout",
              sink);
    remark_on(&unreached, "these parameters get no gradient, and stay as they are", sink);
    if (model->has_own_loss) {
        remark_on_own_loss(model, json, sink);
        return;
    }
    if (json_array_size(json_object_get(json, "outputs")) > 1)
        sink("the loss takes the model's first output, and the further ones are ignored");
    if (model->form.target != TARGET_REAL && gives_probabilities(json, 0))
        sink("the model ends in a softmax or a sigmoid, but the loss and the metrics take logits; "
             "leave that out");
}
