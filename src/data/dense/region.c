#include "data/dense/region.h"

#include "base/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void region_overlap(const int64_t *sides, const int64_t *start, const int64_t *window,
                    struct region *in_sample, struct region *in_window)
{
    for (int side = 0; side < SPATIAL_AXES; side++) {
        in_sample->start[side] = MAX_OF(start[side], 0);
        in_window->start[side] = in_sample->start[side] - start[side];
        in_sample->sides[side] = in_window->sides[side] =
            MIN_OF(start[side] + window[side], sides[side]) - in_sample->start[side];
    }
}

struct phrase sides_text(const int64_t *sides, int rank, const char *between)
{
    struct phrase phrase = {""};

    for (int side = SPATIAL_AXES - rank; side < SPATIAL_AXES; side++) {
        const size_t used = strlen(phrase.text);

        snprintf(phrase.text + used, sizeof phrase.text - used, "%s%" PRId64,
                 used > 0 ? between : "", sides[side]);
    }
    return phrase;
}
