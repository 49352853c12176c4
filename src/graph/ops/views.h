/* Views, the copies and sums that are their gradients, and the choice of layouts.
 *
 * The builders keep a permutation outermost: they work on the value beneath it, and permute the
 * result. So data stays in the order in which it was computed, and the permutations that an
 * imported model has around each convolution cancel. */
#ifndef STINT_GRAPH_OPS_VIEWS_H
#define STINT_GRAPH_OPS_VIEWS_H

#include "graph/ops/ports.h"

extern const struct operation permute_operation, reshape_operation, slice_operation,
    broadcast_operation, insert_operation, reduce_operation;

/* Axis i of the result is axis `axes[i]` of the input. */
struct order {
    int64_t axes[MAX_RANK];
};

#define ORDER(...) ((struct order){{__VA_ARGS__}})

/* Along each axis, the places start, start + step and so on. A step may be below 0. */
struct box {
    struct shape shape;
    int64_t starts[MAX_RANK];
    int64_t steps[MAX_RANK];
};

struct box box_whole(struct shape shape);

/* The permutation that a value is of the one beneath it, or else the identity. graph_beneath()
 * undoes an order, on any value of that rank, and graph_permute() does it again. */
struct order graph_order(const struct graph *graph, int value);
int graph_beneath(struct graph *graph, int value, struct order order);
int graph_permute(struct graph *graph, int value, struct order order);

/* Gives the view another shape of the same count, if strides can do that. */
bool view_reshape(struct view *view, struct shape shape);

/* Copies if it must. graph_alias() takes a dense value, and always adds a node of its own. */
int graph_reshape(struct graph *graph, int value, struct shape shape);
int graph_alias(struct graph *graph, int value, struct shape shape);

int graph_broadcast(struct graph *graph, int value, struct shape shape);
int graph_slice(struct graph *graph, int value, struct box box);
int graph_narrow(struct graph *graph, int value, int axis, int64_t start, int64_t count);

/* `whole`, but with `part` in the box. It is done in place if nothing needs `whole` afterwards. */
int graph_insert(struct graph *graph, int whole, int part, struct box box);
int graph_concatenate(struct graph *graph, const int *values, int count, int axis);

/* The amounts are for each axis, and cut if they are below 0. */
int graph_pad(struct graph *graph, int value, const int64_t *before, const int64_t *after,
              int filling);

/* Over the axes whose bits are set, which stay with an extent of 1. */
int graph_reduce(struct graph *graph, int value, unsigned axes, enum op_reduction reduction);

#endif
