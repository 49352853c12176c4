#include "train/score.h"

#include <math.h>
#include <stdio.h>

static int largest_of(const float *values, int count)
{
    int largest = 0;

    for (int i = 1; i < count; i++)
        largest = values[i] > values[largest] ? i : largest;
    return largest;
}

void scorer_add(struct scorer *scorer, const float *outputs, const void *target, float loss)
{
    const enum target_kind kind = scorer->form->target;
    const int count = scorer->form->outputs;
    const float *wanted = target;

    scorer->samples++;
    scorer->loss += loss;
    if (kind == TARGET_CLASS)
        scorer->correct += largest_of(outputs, count) == *(const int32_t *)target;
    if (kind == TARGET_SOFT)
        scorer->correct += largest_of(outputs, count) == largest_of(wanted, count);

    for (int i = 0; kind == TARGET_MULTI_LABEL && i < count; i++)
        scorer->correct += (double)((outputs[i] > 0) == (wanted[i] > 0.5F)) / count;

    /* In the targets' own units. */
    for (int i = 0; kind == TARGET_REAL && i < count; i++) {
        const double miss =
            ((double)outputs[i] - wanted[i]) * scorer->statistics->target_deviation[i];

        scorer->absolute_error += fabs(miss) / count;
        scorer->squared_error += miss * miss / count;
    }
}

static void add_metric(struct scores *scores, const char *name, double value)
{
    struct metric *metric = &scores->metrics[scores->count++];

    snprintf(metric->name, sizeof metric->name, "%s", name);
    metric->value = value;
}

struct scores scorer_finish(const struct scorer *scorer)
{
    const enum target_kind kind = scorer->form->target;
    const double samples = (double)scorer->samples;
    struct scores scores = {0};

    add_metric(&scores, "loss", scorer->loss / samples);
    if (kind == TARGET_CLASS || kind == TARGET_SOFT) {
        scores.deciding = scores.count;
        scores.higher_is_better = true;
    }

    if (kind == TARGET_REAL) {
        add_metric(&scores, "mae", scorer->absolute_error / samples);
        add_metric(&scores, "rmse", sqrt(scorer->squared_error / samples));
    } else {
        add_metric(&scores, "accuracy", scorer->correct / samples);
    }
    return scores;
}
