#include "train/evaluation/builtin_metrics.h"

#include "base/log.h"
#include "base/text.h"
#include "train/evaluation/errors.h"
#include "train/evaluation/ranking.h"

#include <math.h>
#include <string.h>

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
        *state += (double)(is_predicted(sample, i) == scored_sample_has(sample, i)) /
                  setup->shape->outputs;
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
        decisions[i].hits += scored_sample_has(sample, i) && is_predicted(sample, i);
        decisions[i].actual += scored_sample_has(sample, i);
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

/* A metric that chooses best.h5 needs no second key to turn it on. */
static bool is_asked_for(const struct metric_setup *setup, const char *metric)
{
    const char *deciding = config_text(setup->config, "eval.metric");

    return config_flag(setup->config, config_member_key("metrics", metric, "").text) ||
           (deciding && strcmp(deciding, metric) == 0);
}

static bool wants_auroc(const struct metric_setup *setup)
{
    return is_asked_for(setup, "auroc");
}

static bool wants_average_precision(const struct metric_setup *setup)
{
    return is_asked_for(setup, "average_precision");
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
    {ranking_add, ranking_auroc, MERGE_GATHER, 1, STATE_PER_OUTPUT_AND_SAMPLE, DECISIONS,
     wants_auroc, .scores = {{"auroc", true}}},
    {ranking_add, ranking_average_precision, MERGE_GATHER, 1, STATE_PER_OUTPUT_AND_SAMPLE,
     DECISIONS, wants_average_precision, .scores = {{"average_precision", true}}},
    {0},
};
/* clang-format on */
