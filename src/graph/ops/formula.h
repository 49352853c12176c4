/* Element-wise arithmetic as one writes it. */
#ifndef STINT_GRAPH_OPS_FORMULA_H
#define STINT_GRAPH_OPS_FORMULA_H

#include "graph/ops/elementwise.h"

/* The text has numbers, + - * / < and >, brackets, the functions of backend/functions.h by name,
 * and the letters from a on, which are the values. They broadcast. */
int graph_formula(struct graph *graph, const char *text, const int *values);

/* For a function that has a `graph`. */
#define FORMULA(text, ...) graph_formula(graph, text, (const int[]){__VA_ARGS__})

/* 0, 1, 2 and so on, along the first of `rank` axes. They are exact up to 2^24. */
int graph_count_up(struct graph *graph, int64_t count, int rank);

/* The same numbers, in fp32 whatever the precision. */
int graph_widen(struct graph *graph, int value);

/* The square root, with a gradient of 0 at 0, as PyTorch's norms have. */
int graph_safe_root(struct graph *graph, int value);

#endif
