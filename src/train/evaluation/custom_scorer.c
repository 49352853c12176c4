#include "train/evaluation/custom_scorer.h"

#include "base/callback.h"

#include <stdlib.h>

struct user_parts custom_metrics;

static const struct config_key common_keys[] = {
    {.name = "name",
     .type = CONFIG_TEXT,
     .aliases = "id as label",
     .help = "Its column in metrics.h5; by default the name that it is registered by."},
    {0},
};

struct custom_scorer {
    const struct metric_setup *setup;
    size_t count; /* of those that have begun */
    struct stint_options options[MAX_CUSTOM_METRICS];
    struct stint_tally tallies[MAX_CUSTOM_METRICS];
    int result;
    struct error error;
    float rows[]; /* a sample's outputs, then its targets */
};

enum stint_status stint_register_metric(const struct stint_metric *metric)
{
    const struct part_request request = {
        .sort = "metric",
        .chosen = &(struct config_key){.choices.added = &custom_metrics.choices},
        .section = "",
        .common = common_keys,
        .version = metric->version,
        .name = metric->name,
        .options = metric->options,
        .context = metric->context,
        .lacking = metric->add ? NULL : "add()",
    };
    struct error error;
    struct user_part *part = part_prepare(&custom_metrics, &request, &error);

    if (!part)
        return callback_status(-1, &error);
    part->metric = *metric;
    custom_metrics.choices.count++;
    return STINT_OK;
}

size_t custom_metric_count(const struct config *config)
{
    const struct config_item *items;

    return config_items(config, "metrics.extra", &items);
}

static struct stint_options options_at(const struct config *config, size_t index)
{
    const struct config_item *items;

    config_items(config, "metrics.extra", &items);
    return (struct stint_options){&custom_metrics.rows[items[index].kind], items[index].settings};
}

const struct user_part *custom_metric_part(const struct config *config, size_t index)
{
    return options_at(config, index).part;
}

const char *custom_metric_name(const struct config *config, size_t index)
{
    const struct stint_options options = options_at(config, index);
    const char *name = config_text(options.config, "name");

    return name ? name : options.part->name;
}

int custom_scorer_check(const struct config *config, const struct sample_shape *shape,
                        struct error *error)
{
    static const char *const targets[] = {[STINT_CLASSES] = "classes",
                                          [STINT_LABELS] = "sets of labels",
                                          [STINT_VALUES] = "real values"};
    const enum stint_targets actual = sample_public_targets(shape);

    if (custom_metric_count(config) > MAX_CUSTOM_METRICS)
        return error_input(error, "metrics.extra has more than the limit of %d metrics",
                           MAX_CUSTOM_METRICS);

    for (size_t i = 0; i < custom_metric_count(config); i++) {
        const struct user_part *part = custom_metric_part(config, i);

        if (sample_is_dense(shape))
            return error_input(error,
                               "metrics.extra: %s takes one target for each sample, but these "
                               "targets have one for each place; remove it",
                               part->name);
        if (part->metric.targets && !(part->metric.targets & actual))
            return error_input(error,
                               "metrics.extra: %s is not for %s, which the targets are; remove it",
                               part->name, targets[actual]);
        if (part_check_name(custom_metric_name(config, i), error) < 0) {
            error_prepend(error, "metrics.extra: ");
            return -1;
        }
    }
    return 0;
}

static void note(struct custom_scorer *scorer, size_t index, int result)
{
    scorer->result = result;
    if (result < 0)
        error_prepend(&scorer->error, "metric %s: ", scorer->options[index].part->name);
}

struct custom_scorer *custom_scorer_create(const struct metric_setup *setup, struct error *error)
{
    const struct config *config = setup->config;
    struct custom_scorer *scorer = memory_allocate(
        1, sizeof *scorer + 2 * (size_t)setup->shape->outputs * sizeof(float), error);

    if (!scorer)
        return NULL;

    scorer->setup = setup;
    for (size_t i = 0; i < custom_metric_count(config); scorer->count = ++i) {
        const struct user_part *part = custom_metric_part(config, i);

        scorer->options[i] = options_at(config, i);
        scorer->tallies[i] = (struct stint_tally){.context = part->context,
                                                  .options = &scorer->options[i],
                                                  .samples = (int64_t)setup->samples,
                                                  .count = setup->shape->outputs};
        if (part->metric.begin)
            note(scorer, i, CALLBACK(part->metric.begin(&scorer->tallies[i]), &scorer->error));
        if (scorer->result < 0) {
            *error = scorer->error;
            custom_scorer_destroy(scorer);
            return NULL;
        }
    }
    return scorer;
}

void custom_scorer_destroy(struct custom_scorer *scorer)
{
    for (size_t i = 0; scorer && i < scorer->count; i++) {
        const struct stint_metric *metric = &scorer->options[i].part->metric;

        if (metric->release)
            CALLBACK((metric->release(&scorer->tallies[i]), STINT_OK), &scorer->error);
    }
    free(scorer);
}

static const float *in_own_units(const struct custom_scorer *scorer, const float *values,
                                 float *row)
{
    const struct data_statistics *statistics = scorer->setup->statistics;

    for (int i = 0; i < scorer->setup->shape->outputs; i++)
        row[i] = (float)((double)values[i] * statistics->target_std[i] +
                         statistics->target_mean[i] + statistics->target_origin[i]);
    return row;
}

void custom_scorer_add(struct custom_scorer *scorer, const float *outputs, const void *target)
{
    const struct sample_shape *shape = scorer->setup->shape;
    float *target_row = scorer->rows + shape->outputs;
    struct stint_sample sample = {.count = shape->outputs, .outputs = outputs};

    if (shape->target == TARGET_REAL) {
        sample.outputs = in_own_units(scorer, outputs, scorer->rows);
        target = in_own_units(scorer, target, target_row);
    }
    part_set_targets(&sample, target, shape->target == TARGET_CLASS, sample_public_targets(shape),
                     target_row);

    for (size_t i = 0; i < scorer->count && scorer->result == 0; i++) {
        const struct user_part *part = scorer->options[i].part;

        sample.context = part->context;
        sample.options = &scorer->options[i];
        note(scorer, i, CALLBACK(part->metric.add(&scorer->tallies[i], &sample), &scorer->error));
    }
}

int custom_scorer_finish(struct custom_scorer *scorer, double *values, struct error *error)
{
    for (size_t i = 0; i < scorer->count && scorer->result == 0; i++) {
        const struct stint_metric *metric = &scorer->options[i].part->metric;
        struct stint_tally *tally = &scorer->tallies[i];

        values[i] = tally->sum / (double)tally->samples;
        if (metric->finish)
            note(scorer, i, CALLBACK(metric->finish(tally, &values[i]), &scorer->error));
    }
    if (scorer->result < 0)
        *error = scorer->error;
    return scorer->result;
}
