#include "train/evaluation/score.h"

#include "base/finite.h"
#include "data/load/balance.h"
#include "train/evaluation/custom_scorer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct config_key score_keys[] = {
    {.name = "metrics.top_k",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_FREE,
     .fallback = "5",
     .least = 1,
     .most = 1e6,
     .aliases = "topk",
     .help = "The k of top-k accuracy, which is recorded if there are more than k classes."},
    {.name = "metrics.auroc",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE,
     .fallback = "false",
     .aliases = "auc roc_auc",
     .help = "Record the area under the ROC curve. It takes 8 bytes for each sample and class."},
    {.name = "metrics.average_precision",
     .type = CONFIG_FLAG,
     .traits = CONFIG_FREE,
     .fallback = "false",
     .aliases = "ap map auprc pr_auc",
     .help = "Record average precision, the area under the precision-recall curve. It takes 8 "
             "bytes for each sample and class."},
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

struct scorer {
    struct metric_setup setup;
    const struct model *model;
    struct scorer_state states[MERGE_COUNT]; /* each holds those of its metrics, end to end */
    struct custom_scorer *custom;            /* on rank 0 */
    size_t count;
    struct {
        const struct builtin_metric *kind;
        size_t offset; /* of its state */
    } metrics[MAX_METRICS];
};

static size_t state_size(const struct builtin_metric *kind, const struct metric_setup *setup)
{
    const size_t outputs = (size_t)setup->shape->outputs;
    const size_t extents[] = {[STATE_ONCE] = 1,
                              [STATE_PER_OUTPUT] = outputs,
                              [STATE_PER_OUTPUT_AND_SAMPLE] = outputs * setup->samples,
                              [STATE_CONFUSION] = outputs * outputs};

    return kind->numbers * extents[kind->extent];
}

/* With the built-in metrics that apply, and the places of their states, but no memory. */
static struct scorer plan_scorer(const struct model *model, struct metric_setup setup)
{
    struct scorer scorer = {.setup = setup, .model = model};

    scorer.setup.top_k = (int)config_integer(setup.config, "metrics.top_k");
    for (const struct builtin_metric *kind =
             sample_has_spatial_target(setup.shape) ? dense_metrics : builtin_metrics;
         kind->update; kind++) {
        if ((kind->targets && (model->lacks_outputs || sample_has_tokens(setup.shape))) ||
            (kind->targets && !(kind->targets & sample_public_targets(setup.shape))) ||
            (kind->is_wanted && !kind->is_wanted(&scorer.setup)))
            continue;

        scorer.metrics[scorer.count].kind = kind;
        scorer.metrics[scorer.count++].offset = scorer.states[kind->merge].count;
        scorer.states[kind->merge].count += state_size(kind, &setup);
    }
    return scorer;
}

static void list_metric(struct score_list *list, const char *prefix, const char *name,
                        bool higher_is_better)
{
    snprintf(list->metrics[list->count].name, sizeof list->metrics[0].name, "%s%s", prefix, name);
    list->metrics[list->count++].higher_is_better = higher_is_better;
}

static void list_scores(struct score_list *list, const struct builtin_metric *kind,
                        const struct metric_setup *setup)
{
    const int outputs = setup->shape->outputs <= MAX_LISTED_OUTPUTS ? setup->shape->outputs : 0;
    char text[32];

    snprintf(text, sizeof text, "top%d_", setup->top_k);
    for (size_t score = 0; kind->scores[score].name; score++)
        list_metric(list, kind->is_top_k ? text : "", kind->scores[score].name,
                    kind->scores[score].higher_is_better);

    for (int i = 0; i < kind->per_output.count * outputs; i++) {
        const int score = kind->per_output.first + i / outputs;

        snprintf(text, sizeof text, "_%d", i % outputs);
        list_metric(list, kind->scores[score].name, text, kind->scores[score].higher_is_better);
    }
}

struct score_list scorer_list(const struct config *config, const struct model *model)
{
    const struct sample_shape *shape = &model->form;
    const struct scorer scorer = plan_scorer(model, (struct metric_setup){config, .shape = shape});
    struct score_list list = {.deciding = scores_classes(shape) && !model->lacks_outputs};

    for (size_t i = 0; i < scorer.count; i++)
        list_scores(&list, scorer.metrics[i].kind, &scorer.setup);
    for (size_t i = 0; i < custom_metric_count(config); i++)
        list_metric(&list, "", custom_metric_name(config, i),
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

int scorer_check(const struct config *config, const struct model *model, struct error *error)
{
    const struct sample_shape *shape = &model->form;
    const char *ranking = config_flag(config, "metrics.auroc") ? "metrics.auroc"
                          : config_flag(config, "metrics.average_precision")
                              ? "metrics.average_precision"
                              : NULL;
    const char *wanted = ranking                                    ? ranking
                         : config_flag(config, "metrics.confusion") ? "metrics.confusion"
                         : custom_metric_count(config) > 0          ? "metrics.extra"
                                                                    : NULL;

    if (sample_has_tokens(shape) && (wanted || config_integer(config, "metrics.top_k") != 5))
        return error_input(
            error, "%s is not for tokens, which are scored by loss and perplexity; remove it",
            wanted ? wanted : "metrics.top_k");
    if (sample_has_spatial_target(shape) &&
        (ranking || config_integer(config, "metrics.top_k") != 5))
        return error_input(error, "%s is not for masks or fields; remove it",
                           ranking ? ranking : "metrics.top_k");
    if (wanted && model->lacks_outputs)
        return error_input(error,
                           "%s needs outputs, but the model returns only its loss; remove it, or "
                           "have forward() return both",
                           wanted);
    if (ranking && shape->target == TARGET_REAL)
        return error_input(error,
                           "%s needs classes or labels, but the targets are real values; remove it",
                           ranking);
    if (config_flag(config, "metrics.confusion") && !scores_classes(shape))
        return error_input(error, "metrics.confusion needs one class for each sample, which these "
                                  "targets do not give; remove it");
    if (custom_scorer_check(config, shape, error) < 0)
        return -1;

    const struct score_list list = scorer_list(config, model);
    return check_names(&list, error);
}

struct scorer *scorer_create(const struct config *config, const struct model *model,
                             struct data *data, int set, bool leader, struct error *error)
{
    struct scorer *scorer = memory_allocate(1, sizeof *scorer, error);
    bool failed = false;

    if (!scorer)
        return NULL;

    *scorer =
        plan_scorer(model, (struct metric_setup){config, data_sample_shape(data),
                                                 data_statistics(data), balance_class_weights(data),
                                                 .samples = (size_t)data_samples(data, set)});
    for (int merge = 0; merge < (leader ? MERGE_COUNT : MERGE_GATHER) && !failed; merge++) {
        scorer->states[merge].values =
            memory_allocate(scorer->states[merge].count, sizeof(double), error);
        failed = !scorer->states[merge].values;
    }
    if (failed || (leader && !(scorer->custom = custom_scorer_create(&scorer->setup, error)))) {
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
    for (int merge = 0; merge < MERGE_COUNT; merge++)
        free(scorer->states[merge].values);
    free(scorer);
}

struct scorer_state scorer_state(const struct scorer *scorer, enum merge merge)
{
    return scorer->states[merge];
}

bool scorer_gathers(const struct scorer *scorer)
{
    return scorer->states[MERGE_GATHER].count > 0 || custom_metric_count(scorer->setup.config) > 0;
}

static int largest_of(const float *values, int count)
{
    int largest = 0;

    for (int i = 1; i < count; i++)
        largest = values[i] > values[largest] ? i : largest;
    return largest;
}

void scorer_add(struct scorer *scorer, enum merge merge, struct scored_sample sample)
{
    const struct sample_shape *shape = scorer->setup.shape;

    sample.decided = !sample_is_dense(shape) && finite_all(sample.outputs, (size_t)shape->outputs);
    sample.actual = sample.predicted = -1;
    if (scores_classes(shape) && !sample_is_dense(shape))
        sample.actual = shape->target == TARGET_CLASS ? *(const int32_t *)sample.target
                                                      : largest_of(sample.target, shape->outputs);
    if (scores_classes(shape) && sample.decided)
        sample.predicted = largest_of(sample.outputs, shape->outputs);

    for (size_t i = 0; i < scorer->count; i++) {
        if (scorer->metrics[i].kind->merge == merge)
            scorer->metrics[i].kind->update(
                scorer->states[merge].values + scorer->metrics[i].offset, &scorer->setup, &sample);
    }
    if (merge == MERGE_GATHER)
        custom_scorer_add(scorer->custom, sample.outputs, sample.target);
}

int scorer_finish(struct scorer *scorer, struct scores *scores, struct error *error)
{
    const struct metric_setup *setup = &scorer->setup;
    const struct score_list list = scorer_list(setup->config, scorer->model);
    struct score_list done = {0};
    double values[MAX_SCORES] = {0};

    *scores = (struct scores){0};
    for (size_t i = 0; i < scorer->count; i++) {
        const struct builtin_metric *kind = scorer->metrics[i].kind;
        double *state = scorer->states[kind->merge].values + scorer->metrics[i].offset;

        if (kind->result)
            kind->result(state, setup, values + done.count);
        list_scores(&done, kind, setup);
        if (kind->extent != STATE_CONFUSION)
            continue;
        if (!(scores->confusion = memory_allocate(state_size(kind, setup), sizeof *state, error)))
            return -1;
        memcpy(scores->confusion, state, state_size(kind, setup) * sizeof *state);
    }
    if (custom_scorer_finish(scorer->custom, values + done.count, error) < 0)
        return -1;

    scores->count = list.count;
    for (size_t i = 0; i < list.count; i++) {
        snprintf(scores->metrics[i].name, sizeof scores->metrics[i].name, "%s",
                 list.metrics[i].name);
        scores->metrics[i].value = values[i];
    }
    return 0;
}
