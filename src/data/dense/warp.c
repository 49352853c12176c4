#include "data/dense/warp.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

/* Where one place along a side of the patch comes from. Offsets count values of the region. */
struct tap {
    int64_t offsets[2];
    float weight; /* of the second */
    bool is_inside;
};

struct region warp_region(const struct warp *warp)
{
    struct region region;
    struct region in_box;

    region_overlap(warp->sample_sides, warp->box.start, warp->box.sides, &region, &in_box);
    return region;
}

static void make_taps(struct tap *taps, const struct warp *warp, int side, int channels,
                      bool are_labels)
{
    const struct region region = warp_region(warp);
    const int along = warp->transposes && side > 0 ? SPATIAL_AXES - side : side;
    const int64_t count = warp->sides[side];
    const double last = (double)region.sides[along] - 1;
    int64_t step = channels;

    for (int later = along + 1; later < SPATIAL_AXES; later++)
        step *= region.sides[later];
    for (int64_t i = 0; i < count; i++) {
        const double middle = (double)(warp->flips[along] ? count - 1 - i : i) + 0.5;
        const double at = middle * (double)warp->box.sides[along] / (double)count - 0.5 +
                          (double)(warp->box.start[along] - region.start[along]);
        const double nearest = floor(at + 0.5);
        const double within = fmin(fmax(are_labels ? nearest : at, 0), last);

        taps[i] = (struct tap){{(int64_t)floor(within) * step, (int64_t)ceil(within) * step},
                               (float)(within - floor(within)),
                               nearest >= 0 && nearest <= last};
    }
}

static float blend(float first, float second, float weight)
{
    return weight == 0 ? first : first + weight * (second - first);
}

static float interpolate(const float *from, const struct tap *depth, const struct tap *height,
                         const struct tap *width)
{
    float planes[2] = {0};

    for (int d = 0; d <= (depth->weight > 0); d++) {
        float rows[2] = {0};

        for (int h = 0; h <= (height->weight > 0); h++) {
            const float *row = from + depth->offsets[d] + height->offsets[h];

            rows[h] = blend(row[width->offsets[0]], row[width->offsets[1]], width->weight);
        }
        planes[d] = blend(rows[0], rows[1], height->weight);
    }
    return blend(planes[0], planes[1], depth->weight);
}

int warp_apply(const struct warp *warp, const float *from, int channels, bool are_labels, float *to,
               struct error *error)
{
    const int64_t *sides = warp->sides;
    struct tap *depths =
        memory_allocate((size_t)(sides[0] + sides[1] + sides[2]), sizeof *depths, error);

    if (!depths)
        return -1;

    struct tap *heights = depths + sides[0];
    struct tap *widths = heights + sides[1];
    make_taps(depths, warp, 0, channels, are_labels);
    make_taps(heights, warp, 1, channels, are_labels);
    make_taps(widths, warp, 2, channels, are_labels);

    for (const struct tap *depth = depths; depth < heights; depth++) {
        for (const struct tap *height = heights; height < widths; height++) {
            for (const struct tap *width = widths; width < widths + sides[2]; width++) {
                const bool is_inside = depth->is_inside && height->is_inside && width->is_inside;

                for (int channel = 0; channel < channels; channel++)
                    *to++ = is_inside ? interpolate(from + channel, depth, height, width) : NAN;
            }
        }
    }
    free(depths);
    return 0;
}
