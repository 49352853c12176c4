/* What a built-in metric is: a row that says how large its state is, how a sample updates it, how
 * the ranks' states merge, and which scores follow from it. */
#ifndef STINT_TRAIN_EVALUATION_METRIC_KIND_H
#define STINT_TRAIN_EVALUATION_METRIC_KIND_H

#include "data/data.h"

enum {
    MAX_LISTED_OUTPUTS = 256 /* that get scores of their own */
};

/* A state is an array of doubles that begin as zeros. Each way of merging gives the bits that one
 * rank would get from all samples in order. */
enum merge {
    MERGE_SUM,      /* counts: each rank has its own, and they are added up at the end */
    MERGE_IN_ORDER, /* sums that round: the state visits the ranks in the order of their samples */
    MERGE_GATHER,   /* the state needs every output, so those go to rank 0, which alone has it */
    MERGE_COUNT
};

/* What a set is scored by. */
struct metric_setup {
    const struct config *config;
    const struct sample_shape *shape;
    const struct data_statistics *statistics;
    const double *class_weights; /* the loss's, or NULL */
    int top_k;
    size_t samples;
};

struct scored_sample {
    size_t index; /* in its set */
    const float *outputs;
    const void *target; /* as the loader delivers it */
    float loss;
    float weight; /* of that in a mean, but for a class's weight */

    /* Masks and fields come window by window for the loss, and then whole. */
    int64_t places;

    /* The scorer works these out, for classes and labels. */
    bool decided;  /* its outputs are finite; else it is wrong about everything */
    int actual;    /* class, or -1 for labels */
    int predicted; /* the same, and -1 unless it is decided */
};

/* Whether the sample has that class or label. */
static inline bool scored_sample_has(const struct scored_sample *sample, int output)
{
    return sample->actual < 0 ? ((const float *)sample->target)[output] > 0.5F
                              : output == sample->actual;
}

/* For what a state has its `numbers`. */
enum state_extent {
    STATE_ONCE,
    STATE_PER_OUTPUT,
    STATE_PER_OUTPUT_AND_SAMPLE,
    STATE_CONFUSION /* for each true class and each predicted one; the scores get a copy */
};

struct builtin_metric {
    void (*update)(double *state, const struct metric_setup *setup,
                   const struct scored_sample *sample);

    /* On rank 0, once, unless it is NULL. Fills in a value for each of the scores. */
    void (*result)(double *state, const struct metric_setup *setup, double *values);
    enum merge merge;
    size_t numbers;
    enum state_extent extent;

    unsigned targets; /* the bits of enum stint_targets that it is for; 0 for any */
    bool (*is_wanted)(const struct metric_setup *setup); /* NULL if it always is */
    struct {
        const char *name;
        bool higher_is_better;
    } scores[4]; /* up to one without a name */

    /* Then come so many of those again for each output, as "dice_0", if there are few enough. */
    struct {
        int first;
        int count;
    } per_output;
    bool is_top_k; /* "top5_" or the like goes before the name */
};

#endif
