/* The metrics of masks and fields. They count places, over all samples together. */
#include "train/evaluation/builtin_metrics.h"

#include "data/label_names.h"
#include "train/evaluation/errors.h"

#include <math.h>

/* Of one class. */
struct overlap {
    double both;
    double actual;
    double predicted;
};

static void add_loss(double *state, const struct metric_setup *setup,
                     const struct scored_sample *sample)
{
    (void)setup;
    state[0] += (double)sample->loss * sample->weight;
    state[1] += sample->weight;
}

static void mean_loss(double *state, const struct metric_setup *setup, double *values)
{
    (void)setup;
    values[0] = state[1] > 0 ? state[0] / state[1] : 0;
}

static void add_overlap(double *state, const struct metric_setup *setup,
                        const struct scored_sample *sample)
{
    const int classes = setup->shape->outputs;
    const int32_t *mask = sample->target;
    struct overlap *overlaps = (struct overlap *)state;

    for (int64_t i = 0; i < sample->places; i++) {
        if (mask[i] == TARGET_IGNORED)
            continue;

        const int predicted = outputs_class(sample->outputs + i * classes, classes);
        overlaps[mask[i]].actual++;
        overlaps[mask[i]].both += predicted == mask[i];
        if (predicted >= 0)
            overlaps[predicted].predicted++;
    }
}

/* A class that neither the masks nor the predictions have is NaN, and stays out of the means. */
static void mean_overlap(double *state, const struct metric_setup *setup, double *values)
{
    const int classes = setup->shape->outputs;
    const struct overlap *overlaps = (struct overlap *)state;
    struct overlap all = {0};
    double sums[2] = {0};
    int counted = 0;

    for (int class = 0; class < classes; class ++) {
        const struct overlap *own = &overlaps[class];
        const double either = own->actual + own->predicted;
        const double scores[] = {2 * own->both / either, own->both / (either - own->both)};
        const bool counts = (class > 0 || setup->shape->lacks_background) && either > 0;

        all.both += own->both;
        all.actual += own->actual;
        counted += counts;
        for (int i = 0; i < 2; i++) {
            sums[i] += counts ? scores[i] : 0;
            if (classes <= MAX_LISTED_OUTPUTS)
                values[3 + i * classes + class] = either > 0 ? scores[i] : NAN;
        }
    }
    for (int i = 0; i < 2; i++)
        values[i] = counted > 0 ? sums[i] / counted : 1;
    values[2] = all.actual > 0 ? all.both / all.actual : 1;
}

static void add_confusion(double *state, const struct metric_setup *setup,
                          const struct scored_sample *sample)
{
    const int classes = setup->shape->outputs;
    const int32_t *mask = sample->target;

    for (int64_t i = 0; i < sample->places; i++) {
        const int predicted = outputs_class(sample->outputs + i * classes, classes);

        if (mask[i] != TARGET_IGNORED && predicted >= 0)
            state[(size_t)mask[i] * (size_t)classes + (size_t)predicted]++;
    }
}

/* clang-format off */
const struct builtin_metric dense_metrics[] = {
    {add_loss, mean_loss, MERGE_IN_ORDER, 2, STATE_ONCE, .scores = {{"loss", false}}},
    {errors_add, errors_conclude, MERGE_IN_ORDER, ERRORS_NUMBERS, STATE_PER_OUTPUT, STINT_VALUES,
     .scores = {{"mae", false}, {"rmse", false}, {"r2", true}}, .per_output = {1, 1}},
    {add_overlap, mean_overlap, MERGE_SUM, 3, STATE_PER_OUTPUT, STINT_CLASSES,
     .scores = {{"dice", true}, {"iou", true}, {"accuracy", true}}, .per_output = {0, 2}},
    {add_confusion, NULL, MERGE_SUM, 1, STATE_CONFUSION, .targets = STINT_CLASSES,
     metrics_want_confusion},
    {0},
};
/* clang-format on */
