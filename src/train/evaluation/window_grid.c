#include "train/evaluation/window_grid.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

/* A model knows least at the edges of its patch. The weights are a bell curve, whose deviation is
 * this share of the side, as in nnU-Net and MONAI. */
#define DEVIATION 0.125

struct window_grid window_grid_make(const int64_t *sides, const int64_t *window, double overlap)
{
    struct window_grid grid = {0};

    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t stride = MAX_OF((int64_t)((double)window[axis] * (1 - overlap) + 1e-9), 1);

        grid.sides[axis] = sides[axis];
        grid.window[axis] = window[axis];
        grid.counts[axis] = 1 + DIVIDE_UP(MAX_OF(sides[axis] - window[axis], 0), stride);
    }
    return grid;
}

static int64_t start_along(const struct window_grid *grid, int axis, int64_t index)
{
    const int64_t room = grid->sides[axis] - grid->window[axis];

    return grid->counts[axis] == 1 ? room / 2
                                   : (int64_t)((__int128)room * index / (grid->counts[axis] - 1));
}

int window_grid_weigh(struct window_grid *grid, struct error *error)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t size = grid->window[axis];
        float *weights = grid->weights[axis] =
            memory_allocate((size_t)(size + grid->sides[axis]), sizeof *weights, error);

        if (!weights)
            return -1;

        grid->totals[axis] = weights + size;
        for (int64_t i = 0; i < size; i++) {
            const double distance = (((double)i + 0.5) / (double)size - 0.5) / DEVIATION;

            weights[i] = grid->counts[axis] == 1 ? 1 : (float)exp(-distance * distance / 2);
        }
        for (int64_t index = 0; index < grid->counts[axis]; index++) {
            const int64_t start = start_along(grid, axis, index);

            for (int64_t i = MAX_OF(-start, 0); i < MIN_OF(size, grid->sides[axis] - start); i++)
                grid->totals[axis][start + i] += weights[i];
        }
    }
    return 0;
}

void window_grid_release(struct window_grid *grid)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        free(grid->weights[axis]);
        grid->weights[axis] = NULL;
    }
}

void window_grid_start(const struct window_grid *grid, int64_t number, int64_t *start)
{
    for (int axis = SPATIAL_AXES - 1; axis >= 0; number /= grid->counts[axis--])
        start[axis] = start_along(grid, axis, number % grid->counts[axis]);
}

static float share_at(const struct window_grid *grid, const struct region *in_sample,
                      const struct region *in_window, int axis, int64_t place)
{
    return grid->weights[axis][in_window->start[axis] + place] /
           grid->totals[axis][in_sample->start[axis] + place];
}

void window_grid_blend(const struct window_grid *grid, int64_t number, const float *outputs,
                       int channels, float *blended)
{
    int64_t start[SPATIAL_AXES];
    struct region to;
    struct region from;

    window_grid_start(grid, number, start);
    region_overlap(grid->sides, start, grid->window, &to, &from);
    for (int64_t row = 0; row < to.sides[0] * to.sides[1]; row++) {
        const float of_row = share_at(grid, &to, &from, 0, row / to.sides[1]) *
                             share_at(grid, &to, &from, 1, row % to.sides[1]);
        const float *values = outputs + region_row_start(&from, row, grid->window) * channels;
        float *sums = blended + region_row_start(&to, row, grid->sides) * channels;

        for (int64_t place = 0; place < to.sides[2]; place++) {
            const float share = of_row * share_at(grid, &to, &from, 2, place);

            for (int channel = 0; channel < channels; channel++)
                *sums++ += share * *values++;
        }
    }
}
