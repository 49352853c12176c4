/* Regions of a sample. Every sample has three sides, depth, height and width, which are 1 where it
 * has no such axis. In memory its places lie in that order, each with all its channels. */
#ifndef STINT_DATA_DENSE_REGION_H
#define STINT_DATA_DENSE_REGION_H

#include "base/text.h"

enum {
    SPATIAL_AXES = 3
};

struct region {
    int64_t start[SPATIAL_AXES];
    int64_t sides[SPATIAL_AXES];
};

static inline int64_t sides_places(const int64_t *sides)
{
    return sides[0] * sides[1] * sides[2];
}

static inline struct region region_whole(const int64_t *sides)
{
    return (struct region){{0}, {sides[0], sides[1], sides[2]}};
}

/* A row is the places of one depth and height. This is where one of the region's rows begins among
 * the places of a sample with those sides. */
static inline int64_t region_row_start(const struct region *region, int64_t row,
                                       const int64_t *sides)
{
    const int64_t depth = region->start[0] + row / region->sides[1];
    const int64_t height = region->start[1] + row % region->sides[1];

    return (depth * sides[1] + height) * sides[2] + region->start[2];
}

/* Where a window that begins at `start` overlaps a sample: as a region of each. */
void region_overlap(const int64_t *sides, const int64_t *start, const int64_t *window,
                    struct region *in_sample, struct region *in_window);

/* The last `rank` numbers, with that text between them: "35 x 51 x 35". */
struct phrase sides_text(const int64_t *sides, int rank, const char *between);

#endif
