#include "model/imported/ends.h"

#include "graph/ops/formula.h"
#include "graph/ops/ports.h"
#include "graph/ops/views.h"
#include "model/imported/arguments.h"
#include "model/imported/tokens.h"

static struct shape without_ones(struct shape shape)
{
    for (int axis = shape.rank - 1; axis > 0; axis--)
        shape = shape.extents[axis] == 1 ? shape_remove(shape, axis) : shape;
    return shape;
}

/* Whether `wanted` is `given`, with the second axis moved to the end. */
static bool has_channels_last(struct shape wanted, struct shape given)
{
    return given.rank > 2 && wanted.rank > 2 && given.extents[1] > 1 &&
           wanted.extents[wanted.rank - 1] == given.extents[1] &&
           shape_equal(without_ones(shape_remove(wanted, wanted.rank - 1)),
                       without_ones(shape_remove(given, 1)));
}

static int channels_first(struct graph *graph, int value)
{
    const int rank = graph_shape(graph, value).rank;

    return graph_permute(graph, value, order_moving(rank, rank - 1, 1));
}

/* The value in the shape of the model's input, if that differs only by axes of extent 1 or by being
 * flat. An axis that the file leaves open takes the data's extent. */
static int fitted(struct graph *graph, int value, const json_t *record, const char *what)
{
    const struct shape given = graph_shape(graph, value);
    const json_t *extents = json_object_get(record, "shape");
    struct shape wanted = {(int)json_array_size(extents), {given.extents[0]}};

    for (int axis = 1; axis < wanted.rank; axis++) {
        const json_int_t extent = json_integer_value(json_array_get(extents, (size_t)axis));
        const int same = axis + given.rank - wanted.rank;

        wanted.extents[axis] = extent >= 0 ? extent : given.extents[MAX_OF(same, 0)];
    }
    if (shape_equal(without_ones(wanted), without_ones(given)) ||
        (wanted.rank == 2 && wanted.extents[1] == shape_span(&given, 1, given.rank)))
        return graph_reshape(graph, value, wanted);
    if (wanted.rank == 1 && given.rank > 1 && shape_span(&given, 1, given.rank) > 1)
        return graph_fail(graph,
                          "the model's example of %s has one axis, which is taken for the batch's; "
                          "save it with a batch of samples of shape %s",
                          what, shape_text(shape_remove(without_ones(given), 0)).text);
    if (has_channels_last(wanted, given))
        return graph_fail(graph,
                          "the model takes %s of shape %s, but stint gives the channels first, as "
                          "%s; begin forward() with x = x.movedim(1, -1), and save the model with "
                          "an example of the latter shape",
                          what, shape_text(shape_remove(wanted, 0)).text,
                          shape_text(shape_remove(without_ones(given), 0)).text);
    return graph_fail(
        graph,
        "the model takes %s of shape %s, but the data's have %s, with any channels "
        "first; save the model with an example of that shape, or change the data's "
        "with augment.size or data.train.shape, or for a set with axes, augment.patch",
        what, shape_text(shape_remove(wanted, 0)).text,
        shape_text(shape_remove(without_ones(given), 0)).text);
}

static bool is_real(const json_t *record)
{
    return dtype_is_real(exported_text(record, "dtype"));
}

static void check_samples(struct graph *graph, const json_t *json, int samples)
{
    const json_t *range = json_object_get(json, "batches");
    const json_int_t fixed = json_integer_value(json_object_get(json, "batch"));
    const json_int_t least = json_integer_value(json_array_get(range, 0));
    const json_int_t most = json_integer_value(json_array_get(range, 1));

    if (fixed > 0 && samples != fixed)
        graph_fail(graph,
                   "the model was exported for batches of %lld alone; set train.micro_batch=%lld, "
                   "or save it with stint.save",
                   fixed, fixed);
    if (least > 2 && samples < least)
        graph_fail(graph, "the model's graph needs train.micro_batch to be at least %lld", least);
    if (most > 0 && samples > most)
        graph_fail(graph, "the model's graph needs train.micro_batch to be at most %lld", most);
}

static int target_for(const struct model *model, struct graph *graph, int target,
                      const json_t *record)
{
    if (model->form.target == TARGET_CLASS && is_real(record) && model->form.outputs > 2)
        return graph_fail(graph, "the model takes real targets, but the data has classes; save it "
                                 "with an example of whole numbers");
    if (model->form.target == TARGET_REAL && !is_real(record))
        return graph_fail(
            graph, "the model takes its targets as whole numbers, but the data has real values; "
                   "save it with an example of those, or store the classes as whole numbers");
    if (model->form.target == TARGET_SOFT && !is_real(record))
        return graph_fail(
            graph, "the model takes classes as whole numbers, but the targets are probabilities, "
                   "as mixup and cutmix make them; save it with such an example");

    if (sample_is_dense(&model->form) && model->form.target == TARGET_CLASS)
        target = FORMULA("where(equal(a, b), c, a)", target, graph_scalar(graph, TARGET_IGNORED),
                         graph_scalar(graph, model->ignore_index));
    else if (sample_is_dense(&model->form))
        target = channels_first(graph, target);
    return fitted(graph, target, record, "targets");
}

/* In PyTorch's order: the samples, so many channels, and then the places of a dense target. */
static struct shape output_shape(const struct model *model, int samples, int channels)
{
    const struct field *target = &model->form.fields[FIELD_TARGET];
    struct shape shape = SHAPE(samples, channels);

    for (int axis = 0; axis < target->shape.rank && target->axes[axis] != 'C'; axis++)
        shape.extents[shape.rank++] = target->shape.extents[axis];
    return shape;
}

/* With its channels last, or 0 if it differs from that shape by more than axes of extent 1. */
static int output_as(struct graph *graph, int output, struct shape wanted)
{
    if (!output || !shape_equal(without_ones(graph_shape(graph, output)), without_ones(wanted)))
        return 0;
    return graph_permute(graph, graph_reshape(graph, output, wanted),
                         order_moving(wanted.rank, 1, wanted.rank - 1));
}

/* A binary classifier's one logit z becomes the two logits 0 and z. Their softmax is the sigmoid of
 * z, and their cross-entropy is its binary cross-entropy. Returns 0 if `output` is no such logit.
 */
static int two_logits(const struct model *model, struct graph *graph, int output, int samples)
{
    if (model->form.outputs != 2 ||
        (model->form.target != TARGET_CLASS && model->form.target != TARGET_SOFT))
        return 0;

    const int logit = output_as(graph, output, output_shape(model, samples, 1));
    const struct shape shape = graph_shape(graph, logit);

    return logit ? graph_concatenate(graph, (int[]){graph_fill(graph, 0, shape), logit}, 2,
                                     shape.rank - 1)
                 : 0;
}

/* `target` is the record of the model's second input, or NULL. */
static void find_outputs(const struct model *model, struct graph *graph, const int *outputs,
                         const json_t *target, struct model_ends *ends)
{
    const bool has_loss = target != NULL;
    const struct shape wanted = output_shape(model, ends->samples, model->form.outputs);

    for (int i = TRANSLATION_MAX_OUTPUTS - 1; i >= 0; i--) {
        const int fitting = has_loss || i == 0 ? output_as(graph, outputs[i], wanted) : 0;

        if (outputs[i] && has_loss && graph_shape(graph, outputs[i]).rank == 0)
            ends->loss = outputs[i];
        else if (fitting)
            ends->outputs = fitting;
    }

    /* A binary loss of the model's own takes real targets. */
    const int candidates = !has_loss ? 1 : is_real(target) ? TRANSLATION_MAX_OUTPUTS : 0;
    for (int i = 0; i < candidates && !ends->outputs; i++)
        ends->outputs = two_logits(model, graph, outputs[i], ends->samples);

    if (!has_loss && outputs[0] && graph_shape(graph, outputs[0]).rank == 0)
        graph_fail(graph, "the model returns one number for a whole batch; if that is its loss, "
                          "have forward() take the target too, even if it is not used, and save "
                          "the model with an example of both");
    if (!has_loss && !ends->outputs)
        graph_fail(graph,
                   "the model returns a tensor of shape %s for %d samples, but the targets need "
                   "%s; give its last layer %d outputs%s",
                   shape_text(graph_shape(graph, outputs[0])).text, ends->samples,
                   shape_text(wanted).text, model->form.outputs,
                   sample_is_dense(&model->form) ? ", and the sides of its input" : "");
}

static bool returns_a_scalar(const json_t *json)
{
    for (size_t i = 0; i < TRANSLATION_MAX_OUTPUTS; i++) {
        const json_t *record = translated_output(json, i);

        if (record && json_array_size(json_object_get(record, "shape")) == 0)
            return true;
    }
    return false;
}

void imported_graph(const struct model *model, struct graph *graph, struct model_ends *ends)
{
    struct translation translation = {ends->training ? EXPORTED_TRAINING : EXPORTED_EVALUATION,
                                      ends->samples, .momenta = ends->momenta,
                                      .feature_layer = ends->feature_layer};
    const json_t *json = translated_graph(model, translation.mode);
    const json_t *inputs = json_object_get(json, "inputs");
    const json_t *first = json_array_get(inputs, 0);

    check_samples(graph, json, ends->samples);
    if (json_array_size(inputs) > 2)
        graph_fail(graph,
                   "the model takes %zu tensors, but stint gives it the input and perhaps the "
                   "target; wrap it in a module that takes those",
                   json_array_size(inputs));

    if (sample_has_tokens(&model->form)) {
        imported_token_graph(model, graph, &translation, ends);
        return;
    }

    if (json_array_size(inputs) == 2 && !returns_a_scalar(json))
        graph_fail(graph, "the model takes a second tensor, which stint takes for the target, but "
                          "returns no loss; return the mean loss as a scalar or, if both tensors "
                          "are inputs, join them into one and split it in forward()");

    /* Whole numbers are not standardised. */
    translation.inputs[0] =
        fitted(graph, channels_first(graph, is_real(first) ? ends->input : ends->raw_input), first,
               "inputs");
    if (json_array_size(inputs) == 2)
        translation.inputs[1] = target_for(model, graph, ends->target, json_array_get(inputs, 1));

    translate(model, graph, &translation);
    ends->features = translation.features;
    if (!graph->failed)
        find_outputs(model, graph, translation.outputs, json_array_get(inputs, 1), ends);
}
