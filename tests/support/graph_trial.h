/* Holds a graph, on a back end and in each of its precisions, against the fp64 reference, and the
 * reference's gradients against finite differences. */
#ifndef STINT_TESTS_GRAPH_TRIAL_H
#define STINT_TESTS_GRAPH_TRIAL_H

#include "base/random.h"
#include "graph/compile.h"

struct graph_trial {
    struct graph *graph;
    struct random_stream random; /* the same each time that the graph is built */
    int variant;
    size_t floats; /* of the state, so far */
    bool
        is_smooth; /* set by a case without kinks, which is then held to the precision's rounding */
};

/* Adds nodes, and gives the value that is compared, and whose gradient is drawn. */
typedef int graph_case(struct graph_trial *trial);

/* A parameter, whose values are from -4 to 4 or, if that gives no finite result, from 0.5 to 2. */
int trial_parameter(struct graph_trial *trial, struct shape shape);

static inline int64_t trial_draw(struct graph_trial *trial, int least, int most)
{
    return least + (int64_t)random_below(&trial->random, (uint64_t)most - least + 1);
}

/* Sets ran[kind] for each kind of operation that it runs. */
void graph_trial_run(const char *name, graph_case *build, int variant, bool ran[OP_KINDS]);

/* Runs operations of fp32 on the reference. Each space has a double for each of its floats. */
void reference_run_all(const struct op *ops, size_t count, size_t scratch_bytes,
                       double *const given[SPACE_COUNT]);

#endif
