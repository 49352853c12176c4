#include "data/image/filter.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double weigh_linear(double distance)
{
    return MAX_OF(1 - distance, 0);
}

/* Keys' cubic with a = -1/2. */
static double weigh_cubic(double distance)
{
    if (distance < 1)
        return (1.5 * distance - 2.5) * distance * distance + 1;
    return distance < 2 ? ((2.5 - 0.5 * distance) * distance - 4) * distance + 2 : 0;
}

const struct interpolation interpolations[] = {
    [INTERPOLATION_BILINEAR] = {"bilinear", 1, weigh_linear},
    [INTERPOLATION_BICUBIC] = {"bicubic", 2, weigh_cubic},
};

static double centre_of(const struct span *span, int output)
{
    return span->start + (output + 0.5) * span->step;
}

static struct reach reach_of(const struct span *span, int output, double radius)
{
    const double centre = centre_of(span, output);
    const int first = MAX_OF((int)(centre - radius + 0.5), span->low);
    const int end = MIN_OF((int)(centre + radius + 0.5), span->high);

    return (struct reach){first, end - first};
}

/* Rounding the running total, rather than each weight, keeps a flat picture's value exactly. */
static void normalise(float *weights, int16_t *fixed_weights, int count, double total)
{
    const double scale = 1 / total;
    double running = 0;
    long given = 0;

    for (int tap = 0; tap < count; tap++) {
        const double weight = weights[tap] * scale;

        running += weight;
        weights[tap] = (float)weight;
        fixed_weights[tap] = (int16_t)(lrint(running * (1 << FILTER_BITS)) - given);
        given += fixed_weights[tap];
    }
}

static void weigh_outputs(struct filter *filter, const struct span *span,
                          const struct interpolation *interpolation, double stretch)
{
    const double shrink = 1 / stretch;

    for (int output = 0; output < span->outputs; output++) {
        const size_t place = (size_t)(span->reversed ? span->outputs - 1 - output : output);
        const struct reach reach = reach_of(span, output, interpolation->radius * stretch);
        const double offset = reach.first + 0.5 - centre_of(span, output);
        float *weights = filter->weights + place * (size_t)filter->taps;
        double total = 0;

        for (int tap = 0; tap < reach.count; tap++) {
            weights[tap] = (float)interpolation->weigh(fabs(offset + tap) * shrink);
            total += weights[tap];
        }
        normalise(weights, filter->fixed_weights + place * (size_t)filter->taps, reach.count,
                  total);
        filter->reaches[place] = (struct reach){reach.first - filter->first, reach.count};
    }
}

int filter_plan(struct filter *filter, const struct span *span,
                const struct interpolation *interpolation, struct error *error)
{
    filter->outputs = span->outputs;
    filter->reversed = span->reversed;
    filter->copies = span->step == 1 && span->start == (int)span->start;
    if (filter->copies) {
        filter->first = (int)span->start;
        filter->count = span->outputs;
        return 0;
    }

    /* To shrink without aliasing, the kernel widens with the step. */
    const double stretch = MAX_OF(span->step, 1);
    const double radius = interpolation->radius * stretch;
    const struct reach last = reach_of(span, span->outputs - 1, radius);

    filter->first = reach_of(span, 0, radius).first;
    filter->count = last.first + last.count - filter->first;
    filter->taps = 0;
    for (int output = 0; output < span->outputs; output++)
        filter->taps = MAX_OF(filter->taps, ROUND_UP(reach_of(span, output, radius).count, 2));

    const size_t outputs = (size_t)span->outputs;
    const size_t weights = outputs * (size_t)filter->taps;
    if (memory_reserve(&filter->reaches, &filter->reach_capacity, outputs, sizeof(struct reach),
                       error) < 0 ||
        memory_reserve(&filter->weights, &filter->weight_capacity, weights, sizeof(float), error) <
            0 ||
        memory_reserve(&filter->fixed_weights, &filter->fixed_capacity, weights, sizeof(int16_t),
                       error) < 0)
        return -1;

    memset(filter->fixed_weights, 0, weights * sizeof(int16_t));
    weigh_outputs(filter, span, interpolation, stretch);
    return 0;
}

void filter_release(struct filter *filter)
{
    free(filter->reaches);
    free(filter->weights);
    free(filter->fixed_weights);
}
