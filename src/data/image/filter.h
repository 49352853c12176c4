/* The weights that resample one axis of a picture, antialiased as Pillow and torchvision do it. */
#ifndef STINT_DATA_IMAGE_FILTER_H
#define STINT_DATA_IMAGE_FILTER_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FILTER_BITS = 14 /* after the point, in a fixed weight */
};

struct interpolation {
    const char *name;
    double radius;
    double (*weigh)(double distance);
};

enum {
    INTERPOLATION_BILINEAR,
    INTERPOLATION_BICUBIC,
    INTERPOLATION_COUNT
};

extern const struct interpolation interpolations[INTERPOLATION_COUNT];

/* Where `outputs` pixels lie on an axis of the source, whose pixel i reaches from i to i + 1. */
struct span {
    double start;
    double step;
    int outputs;
    int low; /* source pixels before `low`, and from `high` on, have no weight */
    int high;
    bool reversed; /* the outputs come last first */
};

/* The source pixels of one output, counted from the filter's `first`. */
struct reach {
    int first;
    int count;
};

/* Starts as zeros, and keeps its memory from one plan to the next. */
struct filter {
    int outputs;
    int first; /* the source pixels that all the outputs need */
    int count;
    bool copies; /* each output is one source pixel, and only `reversed` below is set */
    bool reversed;

    int taps; /* room for each output's weights: even, and in the fixed ones filled up with zeros */
    struct reach *reaches;
    float *weights;
    int16_t *fixed_weights; /* an output's add up to exactly 1 */
    size_t reach_capacity;
    size_t weight_capacity;
    size_t fixed_capacity;
};

int filter_plan(struct filter *filter, const struct span *span,
                const struct interpolation *interpolation, struct error *error);
void filter_release(struct filter *filter);

#endif
