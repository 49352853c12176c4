#include "track/curve.h"

#include "base/memory.h"

#include <math.h>

size_t curve_thin(const struct metrics_table *table, const struct metrics_column *column,
                  struct curve_point *points, size_t room)
{
    size_t left = 0;
    size_t row = 0;
    size_t count = 0;

    for (size_t i = 0; i < table->rows; i++)
        left += isfinite(column->values[i]) != 0;

    const size_t stride = DIVIDE_UP(left, room);
    while (left > 0) {
        const size_t members = MIN_OF(stride, left);
        struct curve_point point = {.least = INFINITY, .most = -INFINITY};

        for (size_t taken = 0; taken < members; row++) {
            const double value = column->values[row];

            if (!isfinite(value))
                continue;
            if (taken++ == 0)
                point.first_step = table->steps[row];
            point.last_step = table->steps[row];
            point.mean += value / (double)members;
            point.least = MIN_OF(point.least, value);
            point.most = MAX_OF(point.most, value);
        }
        points[count++] = point;
        left -= members;
    }
    return count;
}
