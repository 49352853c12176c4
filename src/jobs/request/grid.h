/* A grid: overrides whose values are choices between commas, such as optimizer.lr=0.1,0.01. A comma
 * within brackets, braces or quotes is part of a value, and range(1,4) is 1,2,3. The last override
 * varies fastest. */
#ifndef STINT_JOBS_REQUEST_GRID_H
#define STINT_JOBS_REQUEST_GRID_H

#include "base/error.h"

#include <jansson.h>

enum {
    GRID_MAX_POINTS = 10000
};

/* Takes a JSON array of overrides, and returns one of points, which the caller releases. A point
 * has its `overrides`, and a `label` of its own that suits a folder: "" if it is the only one. */
json_t *grid_points(const json_t *overrides, struct error *error);

#endif
