#include "data/dense/points.h"

#include "base/sizes.h"
#include "data/dense/values.h"

#include <stdlib.h>

/* A point is its label, and in the bits below that its place. */
enum {
    PLACE_BITS = 44
};

static int label_of(uint64_t point)
{
    return (int)(point >> PLACE_BITS);
}

static int64_t place_of(uint64_t point)
{
    return (int64_t)(point & ((UINT64_C(1) << PLACE_BITS) - 1));
}

int64_t points_count(int64_t places)
{
    return MAX_OF(MIN_OF(places / 64, MAX_OF(places / 4096, 1024)), 8);
}

/* Each seat prefers the labels in an order of its own, so small structures get their share. */
static uint64_t claim(int64_t seat, uint64_t point)
{
    return values_mix((uint64_t)seat, (uint64_t)label_of(point)) << 48 | values_mix(point, 1) >> 16;
}

void points_offer(uint64_t *points, int64_t count, int64_t place, int label)
{
    const uint64_t point = (uint64_t)label << PLACE_BITS | (uint64_t)place;
    const int64_t seat = (int64_t)((values_mix((uint64_t)place, 0) >> 32) * (uint64_t)count >> 32);
    const uint64_t own = claim(seat, point);
    const uint64_t held = points[seat] ? claim(seat, points[seat]) : 0;

    if (own > held || (own == held && point > points[seat]))
        points[seat] = point;
}

static int compare_points(const void *first, const void *second)
{
    const uint64_t one = *(const uint64_t *)first;
    const uint64_t other = *(const uint64_t *)second;

    return (one > other) - (one < other);
}

void points_finish(uint64_t *points, int64_t count)
{
    qsort(points, (size_t)count, sizeof *points, compare_points);
}

/* The first point with a larger label, or `count`. */
static int64_t end_of(const uint64_t *points, int64_t count, int label)
{
    int64_t first = 0;

    while (first < count) {
        const int64_t middle = first + (count - first) / 2;

        if (label_of(points[middle]) <= label)
            first = middle + 1;
        else
            count = middle;
    }
    return first;
}

int64_t points_draw(const uint64_t *points, int64_t count, struct random_stream *random)
{
    const double which_label = random_uniform(random);
    const double which_place = random_uniform(random);
    int64_t first = end_of(points, count, 0);
    int labels = 0;

    for (int64_t at = first; at < count; at = end_of(points, count, label_of(points[at])))
        labels++;
    if (labels == 0)
        return -1;

    for (int skipped = (int)(which_label * labels); skipped > 0; skipped--)
        first = end_of(points, count, label_of(points[first]));

    const int64_t own = end_of(points, count, label_of(points[first])) - first;
    return place_of(points[first + (int64_t)(which_place * (double)own)]);
}
