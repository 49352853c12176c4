/* Sums from which a channel's mean and std follow. They are of each value's distance from an origin
 * among the values, which keeps a large mean from drowning the rest. */
#ifndef STINT_DATA_MOMENTS_H
#define STINT_DATA_MOMENTS_H

#include "base/sizes.h"
#include "data/read/number.h"

/* All zeros is none. */
struct moments {
    double count;
    double origin;
    double sum;
    double squares;
    double lowest; /* of those distances */
    double highest;
};

/* Adds a sample of `places` times `channels` values: NUMBER_U8, NUMBER_F32 or NUMBER_F64. */
void moments_add(struct moments *moments, size_t channels, size_t places, enum number_type type,
                 const void *values);

static inline void moments_add_one(struct moments *moments, double value)
{
    moments->origin = moments->count == 0 ? value : moments->origin;

    const double distance = value - moments->origin;
    moments->sum += distance;
    moments->squares += distance * distance;
    moments->lowest = MIN_OF(moments->lowest, distance);
    moments->highest = MAX_OF(moments->highest, distance);
    moments->count++;
}

/* The bits depend on the order in which parts are merged. */
void moments_merge(struct moments *whole, const struct moments *part, size_t channels);

double moments_mean(const struct moments *moments);
double moments_std(const struct moments *moments);

/* How far from the mean the farthest value lies. */
double moments_reach(const struct moments *moments);

#endif
