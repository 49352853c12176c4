/* The operations that have a generic kernel, besides maps and reductions. */
#ifndef STINT_GRAPH_OPS_GENERIC_H
#define STINT_GRAPH_OPS_GENERIC_H

#include "graph/ops/kernels.h"

extern const struct operation scatter_operation;

/* As NumPy's, of values with two axes or more. */
int graph_matmul(struct graph *graph, int left, int right);

/* Along the last axis. A row of nothing but -infinity gives zeros if `safe`, and else NaNs. */
int graph_softmax(struct graph *graph, int value, bool safe);

int graph_cumsum(struct graph *graph, int value, int axis);

/* Both work along the middle of three axes, and `index` has the shape of what is gathered. The
 * scatter sums that into zeros with so many rows. */
int graph_gather(struct graph *graph, int value, int index);
int graph_scatter(struct graph *graph, int value, int index, int64_t rows);

/* Uniform in [0, 1). */
int graph_random(struct graph *graph, struct shape shape, uint64_t stream);

#endif
