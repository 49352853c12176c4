/* The passes, in the order in which they run. Each leaves a failure in the graph. */
#ifndef STINT_GRAPH_PASSES_PASSES_H
#define STINT_GRAPH_PASSES_PASSES_H

#include "graph/graph.h"

/* Removes the nodes that lead to no store or seed. */
void pass_remove_dead(struct graph *graph);

/* Nodes that treat each token by itself, and lead only to a class token, take that token alone. In
 * a vision transformer that is most of the last block. */
void pass_prune_tokens(struct graph *graph);

/* Gives the biases, sums, ReLUs, GELUs, SiLUs and max pools that follow a product or a batch norm
 * to the tuned kernel that does them together. */
void pass_fuse(struct graph *graph);

/* Adds the backward pass, from the seeds to the parameters. Without `wanted`, only drops the seeds.
 */
void pass_differentiate(struct graph *graph, bool wanted);

/* For a GPU: gives a product the bias, the sum or the GELU that follows it, and a layer norm's
 * gradient the sum. It comes before anything is recomputed, since it moves where values are
 * rounded.
 */
void pass_join_epilogues(struct graph *graph);

/* Marks the element-wise nodes that their one user can compute as it goes. */
void pass_chain(struct graph *graph);

/* What the backward pass computes again. Each includes those before it. A block is a module with a
 * number for its name, such as model.layers.3. */
enum recomputation {
    RECOMPUTE_NOTHING,
    RECOMPUTE_POINTWISE, /* batch and group norms, and the layer norms and activations in blocks */
    RECOMPUTE_BLOCKS     /* all that does not leave its block */
};

/* Trades time for memory. It comes after the chains, which decide where a value is rounded, so the
 * bits stay the same. */
void pass_recompute(struct graph *graph, enum recomputation extent);

/* For a GPU: a batch norm's gradient reads a bit for each value behind the ReLU, not the value. */
void pass_mask_relus(struct graph *graph);

#endif
