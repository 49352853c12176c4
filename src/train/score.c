#include "train/score.h"

#include "train/auroc.h"
#include "train/custom_scorer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Without being asked, a matrix is kept for at most this many classes. */
#define FEW_CLASSES 32

const struct config_key score_keys[] = {
    {.name = "metrics.top_k",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_FREE,
     .fallback = "5",
     .least = 1,
     .most = 1e6,
     .aliases = "topk",
     .help = "Record how often the class is among this many highest outputs, where there are more "
             "classes than that."},
    {.name = "metrics.auroc",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE,
     .fallback = "false",
     .aliases = "auc roc_auc",
     .help = "Record the area under the ROC curve, which keeps 8 bytes for each sample and class."},
    {.name = "metrics.confusion",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE | CONFIG_AUTO,
     .fallback = "auto",
     .aliases = "confusion_matrix",
     .help = "Record each validation's confusion matrix; auto does for up to 32 classes."},
    {.name = "metrics.extra",
     .type = CONFIG_ITEMS,
     .traits = CONFIG_FREE,
     .choices = {.added = &custom_metrics.choices},
     .aliases = "custom",
     .help = "Metrics that your own program has registered; see docs/library.md."},
    {0},
};

/* Of one output: a class, a label or a value. */
struct tally {
    double hits;
    double actual;
    double predicted;
    double absolute_error;
    double squared_error;
    double target_sum;
    double target_squares;
};

struct scorer {
    const struct sample_form *form;
    const struct data_statistics *statistics;
    int top_k;
    size_t capacity;
    size_t samples;
    const double *class_weights; /* the loss's, or NULL */
    double loss;
    double weight; /* what the summed loss is divided by */
    double correct;
    double near; /* within the top k */
    struct tally *tallies;
    struct verdict *verdicts; /* by output, then by sample; NULL without metrics.auroc */
    double *confusion;
    struct score_list list;
    struct custom_scorer *custom;
};

static bool has_classes(const struct sample_form *form)
{
    return form->target == TARGET_CLASS || form->target == TARGET_SOFT;
}

static void list_metric(struct score_list *list, const char *name, bool higher_is_better)
{
    snprintf(list->metrics[list->count].name, sizeof list->metrics[0].name, "%s", name);
    list->metrics[list->count++].higher_is_better = higher_is_better;
}

static bool counts_top_k(const struct sample_form *form, int top_k)
{
    return has_classes(form) && top_k < form->outputs;
}

struct score_list scorer_list(const struct config *config, const struct sample_form *form)
{
    const int top_k = (int)config_integer(config, "metrics.top_k");
    struct score_list list = {.deciding = has_classes(form)};
    char top_name[32];

    snprintf(top_name, sizeof top_name, "top%d_accuracy", top_k);
    list_metric(&list, "loss", false);
    if (form->target == TARGET_REAL) {
        list_metric(&list, "mae", false);
        list_metric(&list, "rmse", false);
        list_metric(&list, "r2", true);
    } else {
        list_metric(&list, "accuracy", true);
        if (counts_top_k(form, top_k))
            list_metric(&list, top_name, true);
        list_metric(&list, "precision", true);
        list_metric(&list, "recall", true);
        list_metric(&list, "f1", true);
    }
    if (config_flag(config, "metrics.auroc"))
        list_metric(&list, "auroc", true);

    for (size_t i = 0; i < custom_metric_count(config); i++)
        list_metric(&list, custom_metric_name(config, i),
                    custom_metric_part(config, i)->metric.higher_is_better);
    return list;
}

static int check_names(const struct score_list *list, struct error *error)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *name = list->metrics[i].name;
        bool taken = strcmp(name, "step") == 0;

        for (size_t earlier = 0; earlier < i; earlier++)
            taken |= strcmp(list->metrics[earlier].name, name) == 0;
        if (taken)
            return error_input(
                error,
                "metrics.extra: the name %s is taken; give that metric another, as {name: ...}",
                name);
    }
    return 0;
}

int scorer_check(const struct config *config, const struct sample_form *form, struct error *error)
{
    if (config_flag(config, "metrics.auroc") && form->target == TARGET_REAL)
        return error_input(
            error,
            "metrics.auroc needs classes or labels, but the targets are real values; remove it");
    if (config_flag(config, "metrics.confusion") && !has_classes(form))
        return error_input(error, "metrics.confusion needs one class for each sample, which these "
                                  "targets do not give; remove it");
    if (custom_scorer_check(config, form, error) < 0)
        return -1;

    const struct score_list list = scorer_list(config, form);
    return check_names(&list, error);
}

struct scorer *scorer_create(const struct config *config, const struct sample_form *form,
                             const struct data_statistics *statistics, int64_t samples,
                             struct error *error)
{
    const size_t outputs = (size_t)form->outputs;
    const bool ranked = config_flag(config, "metrics.auroc");
    const bool confused = config_has(config, "metrics.confusion")
                              ? config_flag(config, "metrics.confusion")
                              : has_classes(form) && outputs <= FEW_CLASSES;
    struct scorer *scorer = memory_allocate(1, sizeof *scorer, error);

    if (!scorer)
        return NULL;

    *scorer = (struct scorer){
        .form = form,
        .statistics = statistics,
        .top_k = (int)config_integer(config, "metrics.top_k"),
        .capacity = (size_t)samples,
        .tallies = memory_allocate(outputs, sizeof(struct tally), error),
        .verdicts = ranked
                        ? memory_allocate(outputs * (size_t)samples, sizeof(struct verdict), error)
                        : NULL,
        .confusion = confused ? memory_allocate(outputs * outputs, sizeof(double), error) : NULL,
        .list = scorer_list(config, form),
        .custom = custom_scorer_create(config, form, statistics, samples, error),
    };
    config_list(config, "loss.class_weights", &scorer->class_weights);
    if (!scorer->tallies || !scorer->custom || (ranked && !scorer->verdicts) ||
        (confused && !scorer->confusion)) {
        scorer_destroy(scorer);
        return NULL;
    }
    return scorer;
}

void scorer_destroy(struct scorer *scorer)
{
    if (!scorer)
        return;

    custom_scorer_destroy(scorer->custom);
    free(scorer->confusion);
    free(scorer->verdicts);
    free(scorer->tallies);
    free(scorer);
}

static int largest_of(const float *values, int count)
{
    int largest = 0;

    for (int i = 1; i < count; i++)
        largest = values[i] > values[largest] ? i : largest;
    return largest;
}

static void count_decision(struct scorer *scorer, int output, bool actual, bool predicted,
                           double strength)
{
    struct tally *tally = &scorer->tallies[output];

    tally->hits += actual && predicted;
    tally->actual += actual;
    tally->predicted += predicted;
    if (scorer->verdicts)
        scorer->verdicts[(size_t)output * scorer->capacity + scorer->samples] =
            (struct verdict){(float)strength, actual};
}

/* The logarithm of a class's odds ranks samples as its probability does, but does not round to the
 * same float for all that the model is sure of. `others` is the sum of exp(output - largest output)
 * over all but the largest. */
static double log_odds(const float *outputs, int which, int largest, double others)
{
    const double relative = (double)outputs[which] - outputs[largest];

    return relative - log(which == largest ? others : 1 + (others - exp(relative)));
}

static void add_class(struct scorer *scorer, const float *outputs, int actual)
{
    const int count = scorer->form->outputs;
    const int predicted = largest_of(outputs, count);
    double others = 0;
    int ahead = 0;

    for (int i = 0; scorer->verdicts && i < count; i++)
        others += i == predicted ? 0 : exp((double)outputs[i] - outputs[predicted]);

    /* Of equal outputs, the first wins. */
    for (int i = 0; i < count; i++) {
        ahead += !(i < actual ? outputs[i] < outputs[actual] : outputs[i] <= outputs[actual]);
        count_decision(scorer, i, i == actual, i == predicted,
                       scorer->verdicts ? log_odds(outputs, i, predicted, others) : 0);
    }

    scorer->correct += predicted == actual;
    scorer->near += ahead < scorer->top_k;
    if (scorer->confusion)
        scorer->confusion[(size_t)actual * (size_t)count + (size_t)predicted]++;
}

static void add_labels(struct scorer *scorer, const float *outputs, const float *wanted)
{
    for (int i = 0; i < scorer->form->outputs; i++) {
        count_decision(scorer, i, wanted[i] > 0.5F, outputs[i] > 0, outputs[i]);
        scorer->correct += (double)((outputs[i] > 0) == (wanted[i] > 0.5F)) / scorer->form->outputs;
    }
}

/* In the targets' own units. */
static void add_values(struct scorer *scorer, const float *outputs, const float *wanted)
{
    for (int i = 0; i < scorer->form->outputs; i++) {
        const double unit = scorer->statistics->target_deviation[i];
        const double miss = ((double)outputs[i] - wanted[i]) * unit;
        struct tally *tally = &scorer->tallies[i];

        tally->absolute_error += fabs(miss);
        tally->squared_error += miss * miss;
        tally->target_sum += wanted[i] * unit;
        tally->target_squares += wanted[i] * unit * wanted[i] * unit;
    }
}

/* As in PyTorch, a sample whose target is probabilities counts once, whatever the weights. */
static double weight_of(const struct scorer *scorer, const void *target)
{
    if (!scorer->class_weights || scorer->form->target != TARGET_CLASS)
        return 1;
    return scorer->class_weights[*(const int32_t *)target];
}

void scorer_add(struct scorer *scorer, const float *outputs, const void *target, float loss)
{
    if (scorer->form->target == TARGET_CLASS)
        add_class(scorer, outputs, *(const int32_t *)target);
    else if (scorer->form->target == TARGET_SOFT)
        add_class(scorer, outputs, largest_of(target, scorer->form->outputs));
    else if (scorer->form->target == TARGET_MULTI_LABEL)
        add_labels(scorer, outputs, target);
    else
        add_values(scorer, outputs, target);

    custom_scorer_add(scorer->custom, outputs, target);
    scorer->samples++;
    scorer->loss += loss;
    scorer->weight += weight_of(scorer, target);
}

/* In the order of scorer_list(). */
static void add_metric(struct scores *scores, double value)
{
    scores->metrics[scores->count++].value = value;
}

static void score_values(const struct scorer *scorer, struct scores *scores)
{
    const double samples = (double)scorer->samples;
    const int count = scorer->form->outputs;
    double absolute_error = 0;
    double squared_error = 0;
    double explained = 0;

    for (const struct tally *tally = scorer->tallies; tally < scorer->tallies + count; tally++) {
        const double spread =
            tally->target_squares - tally->target_sum * tally->target_sum / samples;
        const bool varies = spread > 1e-12 * tally->target_squares;

        absolute_error += tally->absolute_error;
        squared_error += tally->squared_error;
        explained += varies ? 1 - tally->squared_error / spread : tally->squared_error == 0;
    }

    add_metric(scores, absolute_error / samples / count);
    add_metric(scores, sqrt(squared_error / samples / count));
    add_metric(scores, explained / count);
}

/* Means over the labels, or over the classes that occur or are predicted. */
static void score_decisions(const struct scorer *scorer, struct scores *scores)
{
    double precision = 0;
    double recall = 0;
    double f1 = 0;
    int counted = 0;

    for (int i = 0; i < scorer->form->outputs; i++) {
        const struct tally *tally = &scorer->tallies[i];

        precision += tally->hits / MAX_OF(tally->predicted, 1);
        recall += tally->hits / MAX_OF(tally->actual, 1);
        f1 += 2 * tally->hits / MAX_OF(tally->actual + tally->predicted, 1);
        counted += !has_classes(scorer->form) || tally->actual + tally->predicted > 0;
    }

    add_metric(scores, precision / counted);
    add_metric(scores, recall / counted);
    add_metric(scores, f1 / counted);
}

static double mean_auroc(const struct scorer *scorer)
{
    double sum = 0;
    int counted = 0;

    for (size_t i = 0; i < (size_t)scorer->form->outputs; i++) {
        const double actual = scorer->tallies[i].actual;

        if (actual > 0 && actual < (double)scorer->samples) {
            sum += auroc(scorer->verdicts + i * scorer->capacity, scorer->samples);
            counted++;
        }
    }
    return counted > 0 ? sum / counted : NAN;
}

struct scores scorer_finish(struct scorer *scorer)
{
    const double samples = (double)scorer->samples;
    const struct score_list *list = &scorer->list;
    struct scores scores = {.deciding = list->deciding,
                            .higher_is_better = list->metrics[list->deciding].higher_is_better,
                            .confusion = scorer->confusion};

    scorer->confusion = NULL;
    for (size_t i = 0; i < list->count; i++)
        snprintf(scores.metrics[i].name, sizeof scores.metrics[i].name, "%s",
                 list->metrics[i].name);

    add_metric(&scores, scorer->weight > 0 ? scorer->loss / scorer->weight : 0);
    if (scorer->form->target == TARGET_REAL) {
        score_values(scorer, &scores);
    } else {
        add_metric(&scores, scorer->correct / samples);
        if (counts_top_k(scorer->form, scorer->top_k))
            add_metric(&scores, scorer->near / samples);
        score_decisions(scorer, &scores);
    }
    if (scorer->verdicts)
        add_metric(&scores, mean_auroc(scorer));

    for (size_t i = 0; scores.count < list->count; i++)
        add_metric(&scores, custom_scorer_finish(scorer->custom, i));
    return scores;
}

int scorer_failure(const struct scorer *scorer, struct error *error)
{
    return custom_scorer_failure(scorer->custom, error);
}
