/* What language models are made of: causal attention, and an output layer that is fused with its
 * loss. */
#ifndef STINT_GRAPH_OPS_LANGUAGE_H
#define STINT_GRAPH_OPS_LANGUAGE_H

#include "graph/ops/generic.h"

struct causal_attention {
    int queries; /* [N, T, H, D], as the result is */
    int keys;    /* [N, T, G, D], where G divides H */
    int values;
    float scale;
    float dropout;
    uint64_t stream;
};

int graph_causal_attention(struct graph *graph, struct causal_attention attention);

/* Logits, as the linear layer that would give them. */
struct output_layer {
    int x;      /* [rows, inputs] */
    int weight; /* [classes, inputs], or 0 if X is the logits themselves */
    int bias;   /* [classes], or 0 */
};

/* Of logits with the classes along their last axis. */
struct output_layer graph_output_layer(struct graph *graph, int logits);
int graph_logits(struct graph *graph, struct output_layer layer);

struct cross_entropy {
    int targets; /* an int32 for each row; one below 0 does not count */
    int scaler;  /* a struct loss_scaler, or 0 */
    const struct loss_settings *loss;
    bool seeds; /* the backward pass, with the gradient of the losses' sum times their scale */
};

/* Each row's loss. The logits exist for a few rows at a time, and are not computed twice. */
int graph_cross_entropy(struct graph *graph, struct output_layer layer,
                        struct cross_entropy settings);

/* The gradient of an embedding that is tied to the output layer is added where that layer's lies.
 * Gives their sum, or 0 unless `sum` is that layer's gradient and `part` an embedding's. */
int graph_add_to_output_layer(struct graph *graph, int sum, int part);

#endif
