#include "train/evaluation/ranking.h"

#include <math.h>
#include <stdlib.h>

/* How strongly the model says that a sample has a class or label, and whether it has. */
struct verdict {
    float strength;
    bool positive;
};

_Static_assert(sizeof(struct verdict) == sizeof(double), "a verdict is one number of a state");

/* The logarithm of a class's odds ranks samples as its probability does, but does not round to the
 * same float for all that the model is sure of. `others` is the sum of exp(output - largest output)
 * over all but the largest. */
static double log_odds(const float *outputs, int which, int largest, double others)
{
    const double relative = (double)outputs[which] - outputs[largest];

    return relative - log(which == largest ? others : 1 + (others - exp(relative)));
}

void ranking_add(double *state, const struct metric_setup *setup,
                 const struct scored_sample *sample)
{
    struct verdict *verdicts = (struct verdict *)state + sample->index;
    const float *outputs = sample->outputs;
    const int predicted = sample->predicted;
    double others = 0;

    for (int i = 0; predicted >= 0 && i < setup->shape->outputs; i++)
        others += i == predicted ? 0 : exp((double)outputs[i] - outputs[predicted]);

    for (int i = 0; i < setup->shape->outputs; i++) {
        const double strength =
            predicted < 0 ? outputs[i] : log_odds(outputs, i, predicted, others);

        verdicts[(size_t)i * setup->samples] =
            (struct verdict){sample->decided ? (float)strength : NAN, scored_sample_has(sample, i)};
    }
}

static int weaker_first(const void *left, const void *right)
{
    const float first = ((const struct verdict *)left)->strength;
    const float second = ((const struct verdict *)right)->strength;

    return (first > second) - (first < second);
}

/* Of one class or label. Both are NaN if the model has no answer for some sample. */
struct areas {
    double roc; /* the chance that a positive is stronger than a negative; a tie counts half */
    double precision; /* the mean, over the positives, of the precision at each one's strength */
};

/* The verdicts on one class or label. */
struct ranking {
    struct verdict *verdicts;
    size_t count;
    size_t positives;
};

static struct ranking ranking_of(double *state, const struct metric_setup *setup, int output)
{
    struct ranking ranking = {(struct verdict *)state + (size_t)output * setup->samples,
                              setup->samples};

    for (size_t i = 0; i < ranking.count; i++)
        ranking.positives += ranking.verdicts[i].positive;
    return ranking;
}

static struct areas measure(struct ranking ranking)
{
    struct verdict *verdicts = ranking.verdicts;
    const double positives = (double)ranking.positives;
    double weaker[2] = {0}; /* negatives and positives so far */
    double wins = 0;
    double precisions = 0;

    for (size_t i = 0; i < ranking.count; i++) {
        if (isnan(verdicts[i].strength))
            return (struct areas){NAN, NAN};
    }
    qsort(verdicts, ranking.count, sizeof *verdicts, weaker_first);

    for (size_t first = 0, end = 0; first < ranking.count; first = end) {
        double tied[2] = {0};

        for (; end < ranking.count && verdicts[end].strength == verdicts[first].strength; end++)
            tied[verdicts[end].positive]++;
        wins += tied[true] * (weaker[false] + tied[false] / 2);
        precisions += tied[true] * (positives - weaker[true]) / (double)(ranking.count - first);
        weaker[false] += tied[false];
        weaker[true] += tied[true];
    }
    return (struct areas){wins / MAX_OF(weaker[false] * positives, 1),
                          precisions / MAX_OF(positives, 1)};
}

void ranking_auroc(double *state, const struct metric_setup *setup, double *values)
{
    double sum = 0;
    int counted = 0;

    for (int output = 0; output < setup->shape->outputs; output++) {
        const struct ranking ranking = ranking_of(state, setup, output);

        if (ranking.positives > 0 && ranking.positives < ranking.count) {
            sum += measure(ranking).roc;
            counted++;
        }
    }
    values[0] = counted > 0 ? sum / counted : NAN;
}

void ranking_average_precision(double *state, const struct metric_setup *setup, double *values)
{
    const bool has_labels = setup->shape->target == TARGET_MULTI_LABEL;
    const bool is_binary = !has_labels && setup->shape->outputs == 2;
    double sum = 0;
    int counted = 0;

    for (int output = is_binary; output < setup->shape->outputs; output++) {
        const struct ranking ranking = ranking_of(state, setup, output);

        if (ranking.positives > 0 || has_labels || is_binary) {
            sum += measure(ranking).precision;
            counted++;
        }
    }
    values[0] = sum / counted;
}
