#include "train/evaluation/builtin_metrics.h"

#include "base/log.h"
#include "base/text.h"
#include "train/evaluation/errors.h"

#include <math.h>
#include <stdlib.h>

/* Without being asked, a confusion matrix is kept for at most this many classes. */
#define FEW_CLASSES 32

/* As in PyTorch, a sample whose target is probabilities counts once, whatever the weights. */
static void add_loss(double *state, const struct metric_setup *setup,
                     const struct scored_sample *sample)
{
    const bool weighted = setup->class_weights && setup->shape->target == TARGET_CLASS;

    state[0] += sample->loss;
    state[1] += weighted ? setup->class_weights[sample->actual] : sample->weight;
}

static void mean_loss(double *state, const struct metric_setup *setup, double *values)
{
    (void)setup;
    values[0] = state[1] > 0 ? state[0] / state[1] : 0;
}

static bool has_tokens(const struct metric_setup *setup)
{
    return sample_has_tokens(setup->shape);
}

static bool has_no_tokens(const struct metric_setup *setup)
{
    return !has_tokens(setup);
}

/* A window's loss is the mean over its tokens that count. */
static void add_token_loss(double *state, const struct metric_setup *setup,
                           const struct scored_sample *sample)
{
    const int32_t *targets = sample->target;
    int counted = 0;

    for (int i = 0; i < sample_context(setup->shape); i++)
        counted += targets[i] != TARGET_IGNORED;
    state[0] += counted > 0 ? (double)sample->loss * counted : 0;
    state[1] += counted;
}

static void mean_token_loss(double *state, const struct metric_setup *setup, double *values)
{
    mean_loss(state, setup, values);
    values[1] = exp(values[0]);
}

/* Whether the sample has that class or label, and whether the model says so. */
static bool is_actual(const struct scored_sample *sample, int output)
{
    return sample->actual < 0 ? ((const float *)sample->target)[output] > 0.5F
                              : output == sample->actual;
}

static bool is_predicted(const struct scored_sample *sample, int output)
{
    return sample->actual < 0 ? sample->decided && sample->outputs[output] > 0
                              : output == sample->predicted;
}

static void add_undecided(double *state, const struct metric_setup *setup,
                          const struct scored_sample *sample)
{
    (void)setup;
    *state += !sample->decided;
}

static void warn_of_undecided(double *state, const struct metric_setup *setup, double *values)
{
    (void)values;
    if (*state > 0)
        log_warning("the model's outputs are not finite for %s of %s samples, which count as wrong",
                    text_count((int64_t)*state).text, text_count((int64_t)setup->samples).text);
}

static void add_right_class(double *state, const struct metric_setup *setup,
                            const struct scored_sample *sample)
{
    (void)setup;
    *state += sample->predicted == sample->actual;
}

static void add_right_labels(double *state, const struct metric_setup *setup,
                             const struct scored_sample *sample)
{
    for (int i = 0; sample->decided && i < setup->shape->outputs; i++)
        *state += (double)(is_predicted(sample, i) == is_actual(sample, i)) / setup->shape->outputs;
}

static bool wants_top_k(const struct metric_setup *setup)
{
    return setup->top_k < setup->shape->outputs;
}

/* Of equal outputs, the first wins. */
static void add_top_k(double *state, const struct metric_setup *setup,
                      const struct scored_sample *sample)
{
    const float own = sample->outputs[sample->actual];
    int ahead = 0;

    for (int i = 0; i < setup->shape->outputs; i++)
        ahead += i < sample->actual ? sample->outputs[i] >= own : sample->outputs[i] > own;
    *state += sample->decided && ahead < setup->top_k;
}

static void share_of_samples(double *state, const struct metric_setup *setup, double *values)
{
    values[0] = *state / (double)setup->samples;
}

/* Of one class or label. */
struct decisions {
    double hits;
    double actual;
    double predicted;
};

static void add_decisions(double *state, const struct metric_setup *setup,
                          const struct scored_sample *sample)
{
    struct decisions *decisions = (struct decisions *)state;

    for (int i = 0; i < setup->shape->outputs; i++) {
        decisions[i].hits += is_actual(sample, i) && is_predicted(sample, i);
        decisions[i].actual += is_actual(sample, i);
        decisions[i].predicted += is_predicted(sample, i);
    }
}

/* Over the labels, or over the classes that occur or are predicted. */
static void mean_decisions(double *state, const struct metric_setup *setup, double *values)
{
    const struct decisions *decisions = (struct decisions *)state;
    double precision = 0;
    double recall = 0;
    double f1 = 0;
    int counted = 0;

    for (const struct decisions *own = decisions; own < decisions + setup->shape->outputs; own++) {
        precision += own->hits / MAX_OF(own->predicted, 1);
        recall += own->hits / MAX_OF(own->actual, 1);
        f1 += 2 * own->hits / MAX_OF(own->actual + own->predicted, 1);
        counted += setup->shape->target == TARGET_MULTI_LABEL || own->actual + own->predicted > 0;
    }
    values[0] = precision / counted;
    values[1] = recall / counted;
    values[2] = f1 / counted;
}

bool metrics_want_confusion(const struct metric_setup *setup)
{
    return config_has(setup->config, "metrics.confusion")
               ? config_flag(setup->config, "metrics.confusion")
               : setup->shape->outputs <= FEW_CLASSES;
}

static void add_confusion(double *state, const struct metric_setup *setup,
                          const struct scored_sample *sample)
{
    if (sample->decided)
        state[(size_t)sample->actual * (size_t)setup->shape->outputs + (size_t)sample->predicted]++;
}

static bool wants_auroc(const struct metric_setup *setup)
{
    return config_flag(setup->config, "metrics.auroc");
}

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

static void add_verdicts(double *state, const struct metric_setup *setup,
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
            (struct verdict){sample->decided ? (float)strength : NAN, is_actual(sample, i)};
    }
}

static int weaker_first(const void *left, const void *right)
{
    const float first = ((const struct verdict *)left)->strength;
    const float second = ((const struct verdict *)right)->strength;

    return (first > second) - (first < second);
}

/* The chance that a positive is stronger than a negative, where a tie counts half. */
static double auroc(struct verdict *verdicts, size_t count)
{
    double totals[2] = {0}; /* negatives and positives so far */
    double wins = 0;

    for (size_t i = 0; i < count; i++) {
        if (isnan(verdicts[i].strength))
            return NAN;
    }
    qsort(verdicts, count, sizeof *verdicts, weaker_first);

    for (size_t first = 0, end = 0; first < count; first = end) {
        double tied[2] = {0};

        for (; end < count && verdicts[end].strength == verdicts[first].strength; end++)
            tied[verdicts[end].positive]++;
        wins += tied[true] * (totals[false] + tied[false] / 2);
        totals[false] += tied[false];
        totals[true] += tied[true];
    }
    return wins / (totals[false] * totals[true]);
}

/* Over the classes or labels that some samples have, and some do not. */
static void mean_auroc(double *state, const struct metric_setup *setup, double *values)
{
    double sum = 0;
    int counted = 0;

    for (size_t output = 0; output < (size_t)setup->shape->outputs; output++) {
        struct verdict *verdicts = (struct verdict *)state + output * setup->samples;
        size_t positives = 0;

        for (size_t i = 0; i < setup->samples; i++)
            positives += verdicts[i].positive;
        if (positives > 0 && positives < setup->samples) {
            sum += auroc(verdicts, setup->samples);
            counted++;
        }
    }
    values[0] = counted > 0 ? sum / counted : NAN;
}

#define DECISIONS (STINT_CLASSES | STINT_LABELS)

/* clang-format off */
const struct builtin_metric builtin_metrics[] = {
    {add_loss, mean_loss, MERGE_IN_ORDER, 2, STATE_ONCE, 0, has_no_tokens,
     .scores = {{"loss", false}}},
    {add_token_loss, mean_token_loss, MERGE_IN_ORDER, 2, STATE_ONCE, 0, has_tokens,
     .scores = {{"loss", false}, {"perplexity", false}}},
    {errors_add, errors_conclude, MERGE_IN_ORDER, ERRORS_NUMBERS, STATE_PER_OUTPUT, STINT_VALUES,
     .scores = {{"mae", false}, {"rmse", false}, {"r2", true}}},
    {add_undecided, warn_of_undecided, MERGE_SUM, 1, STATE_ONCE, .targets = DECISIONS},
    {add_right_class, share_of_samples, MERGE_SUM, 1, STATE_ONCE, STINT_CLASSES,
     .scores = {{"accuracy", true}}},
    {add_right_labels, share_of_samples, MERGE_IN_ORDER, 1, STATE_ONCE, STINT_LABELS,
     .scores = {{"accuracy", true}}},
    {add_top_k, share_of_samples, MERGE_SUM, 1, STATE_ONCE, STINT_CLASSES, wants_top_k,
     .scores = {{"accuracy", true}}, .is_top_k = true},
    {add_decisions, mean_decisions, MERGE_SUM, 3, STATE_PER_OUTPUT, DECISIONS,
     .scores = {{"precision", true}, {"recall", true}, {"f1", true}}},
    {add_confusion, NULL, MERGE_SUM, 1, STATE_CONFUSION, .targets = STINT_CLASSES,
     metrics_want_confusion},
    {add_verdicts, mean_auroc, MERGE_GATHER, 1, STATE_PER_OUTPUT_AND_SAMPLE, DECISIONS, wants_auroc,
     .scores = {{"auroc", true}}},
    {0},
};
/* clang-format on */
