/* Where the windows over one sample lie, and how their outputs are blended. */
#ifndef STINT_TRAIN_EVALUATION_WINDOW_GRID_H
#define STINT_TRAIN_EVALUATION_WINDOW_GRID_H

#include "data/dense/region.h"

/* Along each axis the windows are spread evenly from end to end. One that is larger than the sample
 * has it in its middle. */
struct window_grid {
    int64_t sides[SPATIAL_AXES];
    int64_t window[SPATIAL_AXES];
    int64_t counts[SPATIAL_AXES];

    /* Along each axis: a window's weights, and for each place their sum over all windows. */
    float *weights[SPATIAL_AXES];
    float *totals[SPATIAL_AXES];
};

/* Without its weights, and so with nothing to release. */
struct window_grid window_grid_make(const int64_t *sides, const int64_t *window, double overlap);

int window_grid_weigh(struct window_grid *grid, struct error *error);
void window_grid_release(struct window_grid *grid);

void window_grid_start(const struct window_grid *grid, int64_t number, int64_t *start);

/* Adds a window's outputs to the sample's. At each place the shares add up to 1. */
void window_grid_blend(const struct window_grid *grid, int64_t number, const float *outputs,
                       int channels, float *blended);

#endif
