/* The norms that have no tuned kernel. They work in fp32. Sets of axes are bits. */
#ifndef STINT_GRAPH_OPS_NORMALIZE_H
#define STINT_GRAPH_OPS_NORMALIZE_H

#include "graph/graph.h"

struct moments {
    int normalised;
    int mean;
    int variance; /* without a correction */
};

/* What is reduced stays, with an extent of 1. */
int graph_mean(struct graph *graph, int value, unsigned axes);
struct moments graph_normalise(struct graph *graph, int value, unsigned axes, double epsilon);

/* Group norm of [N, C, ...], without its weight and bias. */
int graph_normalise_groups(struct graph *graph, int value, int64_t groups, double epsilon);

#endif
