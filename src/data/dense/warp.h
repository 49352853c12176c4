/* A warp takes a patch from a sample: a box of it, mirrored, turned by right angles and resized.
 * An input and its target go through the same one. */
#ifndef STINT_DATA_DENSE_WARP_H
#define STINT_DATA_DENSE_WARP_H

#include "data/dense/region.h"

/* The box may reach past the sample. All but `sides` are along the sample's axes. */
struct warp {
    int64_t sides[SPATIAL_AXES]; /* of the patch */
    int64_t sample_sides[SPATIAL_AXES];
    struct region box;
    bool flips[SPATIAL_AXES];
    bool transposes; /* the patch's height runs along the sample's width */
};

/* The part of the box that lies within the sample. */
struct region warp_region(const struct warp *warp);

/* `from` holds that region. What lies outside the sample becomes NaN. Labels take the nearest
 * value, and all else is interpolated linearly. */
int warp_apply(const struct warp *warp, const float *from, int channels, bool are_labels, float *to,
               struct error *error);

#endif
