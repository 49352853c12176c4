/* The points of a mask: a fixed choice of the places in its foreground, on which patches are
 * centred. A sample has room for points_count() of them, which begins as zeros. */
#ifndef STINT_DATA_DENSE_POINTS_H
#define STINT_DATA_DENSE_POINTS_H

#include "base/random.h"

int64_t points_count(int64_t places);

/* Once for each place whose label is above 0, in any order. */
void points_offer(uint64_t *points, int64_t count, int64_t place, int label);

/* After the last of those. */
void points_finish(uint64_t *points, int64_t count);

/* A place, or -1 if there is none. Each label is as likely as any other. It takes two numbers. */
int64_t points_draw(const uint64_t *points, int64_t count, struct random_stream *random);

#endif
