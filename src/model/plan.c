#include "model/plan.h"

#include "graph/compile.h"
#include "graph/ops/formula.h"
#include "graph/ops/kernels.h"
#include "model/token_loss.h"
#include "model/weighted_loss.h"

#include <stdlib.h>

/* 0 in a precision that needs none. */
static int load_scaler(struct graph *graph, const struct plan_options *options)
{
    return precision_is_scaled(options->precision)
               ? graph_load(graph, floats_at(SPACE_SCALER, 0), ELEMENT_U8,
                            SHAPE(sizeof(struct loss_scaler)))
               : 0;
}

static void add_loss(const struct model *model, struct graph *graph, const struct model_ends *ends,
                     const struct plan_options *options, const struct loss_settings *loss)
{
    struct node node = {&loss_operation,
                        .at = {[ROLE_X] = ends->outputs, [ROLE_TARGET] = ends->target},
                        .loss = loss};

    node.at[ROLE_SCALER] = load_scaler(graph, options);
    if (loss->weighs_classes)
        node.at[ROLE_CLASS_WEIGHTS] = graph_load(graph, floats_at(SPACE_CLASS_WEIGHTS, 0),
                                                 ELEMENT_F32, SHAPE(model->form.outputs));

    graph_add(graph, &node);
    graph_seed(graph, node.at[ROLE_X], node.at[ROLE_DX]);
    graph_store(graph, node.at[ROLE_LOSS], floats_at(SPACE_RESULT, model->running_end));
    graph_store(graph, node.at[ROLE_OUTPUT], floats_at(SPACE_OUTPUT, 0));
    graph_store(graph, node.at[ROLE_SAMPLE_LOSS],
                floats_at(SPACE_OUTPUT, (size_t)ends->samples * (size_t)model->form.outputs));
}

static int loss_scale(struct graph *graph, const struct plan_options *options)
{
    return precision_is_scaled(options->precision)
               ? graph_load(graph, floats_at(SPACE_SCALER, 0), ELEMENT_F32, (struct shape){0})
               : graph_scalar(graph, 1);
}

/* For evaluation, after so many floats of outputs. */
static void store_sample_losses(struct graph *graph, struct weighted_loss loss, size_t outputs)
{
    graph_store(graph, FORMULA("where(b, a / b, 0)", loss.losses, loss.weights),
                floats_at(SPACE_OUTPUT, outputs));
    graph_store(graph, loss.weights,
                floats_at(SPACE_OUTPUT, outputs + (size_t)graph_count(graph, loss.weights)));
}

/* Evaluation runs the forward pass, and must leave the result alone. */
static void store_slot_loss(const struct model *model, struct graph *graph,
                            struct weighted_loss loss, int share)
{
    graph->backward = true;
    const int sums[] = {graph_reduce(graph, loss.losses, 1, REDUCE_SUM),
                        graph_reduce(graph, loss.weights, 1, REDUCE_SUM)};
    graph_store(graph, FORMULA("a * b", graph_concatenate(graph, sums, 2, 0), share),
                floats_at(SPACE_RESULT, model->running_end));
}

static void add_token_loss(const struct model *model, struct graph *graph,
                           const struct model_ends *ends, const struct plan_options *options,
                           struct loss_settings *settings)
{
    settings->scale = (float)(1.0 / options->batch / sample_context(&model->form));
    if (!ends->training)
        settings->smoothing = 0; /* for the perplexity */

    const struct weighted_loss loss =
        token_loss(graph, ends, settings, load_scaler(graph, options));
    if (ends->training)
        store_slot_loss(model, graph, loss, graph_scalar(graph, 1.0 / options->batch));
    else
        store_sample_losses(graph, loss, 0);
}

static void add_weighted_loss(const struct plan *plan, const struct model *model,
                              struct graph *graph, const struct model_ends *ends,
                              const struct plan_options *options)
{
    const struct weighted_loss loss = weighted_loss(model, graph, ends, &options->loss);
    const size_t outputs = (size_t)ends->samples * plan->sample_outputs;
    const int share = graph_scalar(graph, 1.0 / options->batch);

    /* An imported model is evaluated by a graph of its own. */
    if (!ends->training || !model->exported) {
        graph_store(graph, ends->outputs, floats_at(SPACE_OUTPUT, 0));
        store_sample_losses(graph, loss, outputs);
    }
    if (!ends->training)
        return;

    store_slot_loss(model, graph, loss, share);
    graph_seed(graph, loss.losses,
               graph_broadcast(graph, FORMULA("a * b", loss_scale(graph, options), share),
                               SHAPE(ends->samples)));
}

/* The slot's share of the batch's mean. In evaluation, each sample is given the slot's mean. */
static void add_own_loss(const struct plan *plan, const struct model *model, struct graph *graph,
                         const struct model_ends *ends, const struct plan_options *options)
{
    const struct shape outputs = SHAPE(ends->samples, (int64_t)plan->sample_outputs);
    const int share = graph_scalar(graph, (double)ends->samples / options->batch);

    if (!ends->training) {
        graph_store(graph, ends->outputs ? ends->outputs : graph_fill(graph, 0, outputs),
                    floats_at(SPACE_OUTPUT, 0));
        graph_store(graph, graph_broadcast(graph, ends->loss, SHAPE(ends->samples)),
                    floats_at(SPACE_OUTPUT, (size_t)shape_count(&outputs)));
        return;
    }

    const int scale = loss_scale(graph, options);
    graph_store(graph, graph_map(graph, FUNCTION_MUL, ends->loss, share, 0),
                floats_at(SPACE_RESULT, model->running_end));
    graph_seed(graph, ends->loss, graph_map(graph, FUNCTION_MUL, scale, share, 0));
}

static void add_features(struct plan *plan, struct graph *graph, int features)
{
    const struct shape shape = graph_shape(graph, features);

    plan->features.rank = shape.rank - 1;
    for (int axis = 1; axis < shape.rank; axis++)
        plan->features.extents[axis - 1] = shape.extents[axis];
    plan->feature_offset = plan->output_bytes / sizeof(float);
    plan->output_bytes += (size_t)shape_count(&shape) * sizeof(float);
    graph_store(graph, features, floats_at(SPACE_OUTPUT, plan->feature_offset));
}

/* Appends the operations of one graph to the plan's. */
static int add_graph(struct plan *plan, const struct model *model,
                     const struct plan_options *options, struct compile_options compile,
                     struct error *error)
{
    struct graph *graph = plan->graphs[compile.differentiates] =
        graph_create(options->precision, error);
    struct model_ends ends = {options->micro_batch, compile.differentiates,
                              .feature_layer = options->feature_layer};
    struct loss_settings loss = options->loss;
    struct lowered lowered = {0};
    size_t capacity = plan->op_count;

    if (!graph)
        return -1;

    graph->for_gpu = options->for_gpu;
    graph->for_cpu = !options->for_gpu;
    loss.scale = 1 / (float)options->batch;
    loss.sums_weights = plan->sums_weights;
    model_build(model, graph, &ends);
    if (!ends.loss)
        graph->layer = model->layers[model->layer_count - 1].name;
    if (options->one_position)
        graph_store(graph, token_logits_at(graph, &ends), floats_at(SPACE_OUTPUT, 0));
    else if (sample_has_tokens(&model->form))
        add_token_loss(model, graph, &ends, options, &loss);
    else if (ends.loss)
        add_own_loss(plan, model, graph, &ends, options);
    else if (plan->weighs_samples)
        add_weighted_loss(plan, model, graph, &ends, options);
    else
        add_loss(model, graph, &ends, options, &loss);
    if (ends.features)
        add_features(plan, graph, ends.features);

    const bool done = graph_compile(graph, compile, &lowered) == 0 &&
                      memory_reserve(&plan->ops, &capacity, plan->op_count + lowered.op_count,
                                     sizeof *plan->ops, error) == 0;
    plan->evaluation = (struct op_range){plan->op_count, plan->op_count + lowered.forward_count};
    plan->scratch_bytes = MAX_OF(plan->scratch_bytes, lowered.scratch_bytes);
    for (size_t i = 0; done && i < lowered.op_count; i++)
        plan->ops[plan->op_count++] = lowered.ops[i];
    free(lowered.ops);
    return done ? 0 : -1;
}

/* All that is known of a plan before it has operations. */
static struct plan outline(const struct model *model, const struct plan_options *options)
{
    const struct sample_shape *form = &model->form;
    struct plan plan = {
        .sample_outputs = (size_t)field_places(&form->fields[FIELD_TARGET]) * (size_t)form->outputs,
        .scales_loss = precision_is_scaled(options->precision),
        .weighs_samples =
            !model->has_own_loss && (sample_is_dense(form) || options->loss.is_relative),
    };

    if (sample_has_tokens(form)) {
        plan.sample_outputs = options->one_position ? (size_t)form->outputs : 0;
        plan.weighs_samples = true;
    }
    plan.sums_weights =
        plan.weighs_samples || (options->loss.weighs_classes && form->target == TARGET_CLASS);
    plan.output_bytes = (size_t)options->micro_batch *
                        (plan.sample_outputs + 1 + plan.weighs_samples) * sizeof(float);
    return plan;
}

static struct plan *build(const struct model *model, const struct plan_options *options,
                          enum recomputation recomputes, struct error *error)
{
    const struct compile_options first = {options->seed, !options->forward_only, recomputes};
    struct plan *plan = memory_allocate(1, sizeof *plan, error);

    if (!plan)
        return NULL;

    *plan = outline(model, options);
    if (add_graph(plan, model, options, first, error) == 0) {
        plan->forward_count = plan->evaluation.end;
        plan->step_count = plan->op_count;
        if ((!model->exported && !sample_has_tokens(&model->form)) || options->forward_only ||
            add_graph(plan, model, options, (struct compile_options){options->seed}, error) == 0)
            return plan;
    }
    plan_destroy(plan);
    return NULL;
}

/* One that computes that much again, if that saves so many bytes; else the plan itself. */
static struct plan *leaner(struct plan *plan, const struct model *model,
                           const struct plan_options *options, enum recomputation recomputes,
                           size_t saving, struct error *error)
{
    struct plan *lean = build(model, options, recomputes, error);
    const bool keep = lean && lean->scratch_bytes + saving > plan->scratch_bytes;

    plan_destroy(keep ? lean : plan);
    return keep ? plan : lean;
}

struct plan *plan_create(const struct model *model, const struct plan_options *options,
                         struct error *error)
{
    const bool has_tokens = sample_has_tokens(&model->form);
    struct plan *plan = build(model, options, RECOMPUTE_NOTHING, error);

    if (options->forward_only)
        return plan;
    if (plan && options->least_saving > 0 && plan->scratch_bytes > options->least_saving)
        plan = leaner(plan, model, options, RECOMPUTE_POINTWISE, options->least_saving, error);
    if (plan && has_tokens && options->block_limit > 0 &&
        plan->scratch_bytes > options->block_limit)
        plan = leaner(plan, model, options, RECOMPUTE_BLOCKS, 1, error);
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (!plan)
        return;

    graph_destroy(plan->graphs[0]);
    graph_destroy(plan->graphs[1]);
    free(plan->ops);
    free(plan);
}
