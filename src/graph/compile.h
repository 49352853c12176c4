/* Runs the passes that turn a forward graph into the operations of one slot. */
#ifndef STINT_GRAPH_COMPILE_H
#define STINT_GRAPH_COMPILE_H

#include "graph/passes/lower.h"
#include "graph/passes/passes.h"

struct compile_options {
    uint64_t seed; /* the run's, for random numbers */
    bool differentiates;
    enum recomputation recomputes;
};

/* The graph outlives the operations, which the caller frees even if this fails. */
int graph_compile(struct graph *graph, struct compile_options options, struct lowered *lowered);

#endif
