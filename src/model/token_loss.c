#include "model/token_loss.h"

#include "graph/ops/formula.h"
#include "graph/ops/language.h"

static int mean_by_sample(struct graph *graph, const struct model_ends *ends, int value)
{
    const struct shape shape = graph_shape(graph, ends->target);
    const int sums = graph_reduce(graph, graph_reshape(graph, value, shape), 2, REDUCE_SUM);

    return FORMULA("a / b", graph_reshape(graph, sums, SHAPE(ends->samples)),
                   graph_scalar(graph, (double)shape.extents[1]));
}

/* The model's own mean over the slot's tokens stands for each of those that count. */
static int own_losses(struct graph *graph, const struct model_ends *ends, int weights,
                      const struct loss_settings *settings, int scaler)
{
    const int tokens =
        FORMULA("a * b", graph_reduce(graph, weights, 1, REDUCE_SUM),
                graph_scalar(graph, (double)graph_shape(graph, ends->target).extents[1]));
    const int scale = scaler ? graph_load(graph, graph->values[scaler].place, ELEMENT_F32, SHAPE(1))
                             : graph_scalar(graph, 1);
    const int share = FORMULA("a * b * c", tokens, scale, graph_scalar(graph, settings->scale));

    if (ends->training)
        graph_seed(graph, ends->loss, graph_reshape(graph, share, (struct shape){0}));
    return FORMULA("where(b, a * b, 0)", graph_widen(graph, ends->loss), weights);
}

struct weighted_loss token_loss(struct graph *graph, const struct model_ends *ends,
                                const struct loss_settings *settings, int scaler)
{
    const int weights = mean_by_sample(graph, ends, FORMULA("at_most(0, a)", ends->target));

    /* The perplexity needs the plain cross entropy, which a model's own loss may not be. */
    if (ends->loss && (ends->training || !ends->outputs))
        return (struct weighted_loss){own_losses(graph, ends, weights, settings, scaler), weights};

    const int losses =
        graph_cross_entropy(graph, graph_output_layer(graph, ends->outputs),
                            (struct cross_entropy){ends->target, scaler, settings, ends->training});
    return (struct weighted_loss){mean_by_sample(graph, ends, losses), weights};
}

int token_logits_at(struct graph *graph, const struct model_ends *ends)
{
    if (!ends->outputs)
        return graph_fail(graph, "the model returns only its loss, so nothing can be sampled from "
                                 "it; have forward() return its logits too");

    struct output_layer layer = graph_output_layer(graph, ends->outputs);
    const int64_t samples = ends->samples;
    const int64_t tokens = graph_shape(graph, ends->target).extents[1];
    const int64_t width = graph_shape(graph, layer.x).extents[1];
    const int first =
        graph_reshape(graph, graph_narrow(graph, ends->target, 1, 0, 1), SHAPE(samples, 1, 1));
    const int index = graph_broadcast(graph, first, SHAPE(samples, 1, width));

    layer.x =
        graph_gather(graph, graph_reshape(graph, layer.x, SHAPE(samples, tokens, width)), index);
    layer.x = graph_reshape(graph, layer.x, SHAPE(samples, width));
    return graph_logits(graph, layer);
}
