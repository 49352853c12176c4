/* Opens a run's sets, and checks them against each other. */
#include "data/state.h"

#include "base/log.h"
#include "base/text.h"
#include "data/augment/resolve.h"
#include "data/data.h"
#include "data/dense/resolve.h"
#include "data/keys.h"
#include "data/tokens/scan.h"
#include "data/tokens/unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void note_datasets(const struct set *files)
{
    const struct set_options *given = set_given(files);
    const struct set_facts *facts = set_facts(files);

    if (given->source || facts->encoded || strchr(facts->input, '*') ||
        strcmp(facts->input, "/" TOKENS_DATASET) == 0)
        return;
    if (given->no_targets && !given->input && strcmp(facts->input, "/x") != 0)
        log_note("%s: inputs from %s", given->path, facts->input);
    if (!given->no_targets && !(given->input && given->target) &&
        (strcmp(facts->input, "/x") != 0 || strcmp(facts->target, "/y") != 0))
        log_note("%s: inputs from %s, targets from %s", given->path, facts->input, facts->target);
}

/* Collective. `other` stands in for a section that is empty, and `schema` may be NULL. */
static int open_files(struct data *data, struct data_set *set, const struct set_options *other,
                      const struct set_schema *schema, struct error *error)
{
    struct set_options options;

    if (other && !set->section.text[0])
        options = *other;
    else if (keys_read_set(&options, data->config, set->section.text, error) < 0)
        return -1;

    keys_read_reading(&options, data->config);
    options.is_split = set == data->sets && split_is_wanted(data->config);
    options.is_training = set == data->sets;
    set->files = set_open(&options, schema, data->cluster, error);
    if (!set->files && !schema && options.path && options.context == 0 &&
        tokens_recognise(options.path))
        error_describe(error, STINT_BAD_INPUT,
                       "%s holds a sequence of tokens; to train a language model on it, set "
                       "data.context to the length of a window",
                       options.path);
    if (!set->files)
        return -1;

    if (schema && !schema->facts.has_axes &&
        set_schema_check_inputs(schema, set_facts(set->files), set_origin(set->files),
                                options.key ? options.key : "its shape", error) < 0)
        return -1;
    return 0;
}

/* Collective. */
static int split_training(struct data *data, struct error *error)
{
    if (!split_is_wanted(data->config))
        return 0;

    data->split = split_make(data->config, training_files(data), NULL, data->cluster, error);
    if (!data->split || !config_has(data->config, "data.split.inner"))
        return data->split ? 0 : -1;

    data->inner = split_make(data->config, training_files(data), data->split, data->cluster, error);
    return data->inner ? 0 : -1;
}

/* Collective. */
static int open_others(struct data *data, const struct set_options *other, struct error *error)
{
    for (struct data_set *set = data->sets + 1; set < data->sets + data->set_count; set++) {
        if (set->portion == PORTION_OWN) {
            if (open_files(data, set, other, &data->schema, error) < 0)
                return -1;
            set->samples = set_facts(set->files)->samples;
            set_rest(set->files);
        } else if (set->portion == PORTION_HELD) {
            set->samples = split_held(data->split);
        } else if (set->portion == PORTION_INNER) {
            set->samples = split_held(data->inner);
        } else if (set->portion == PORTION_SELECTED) {
            set->samples =
                MIN_OF(config_integer(data->config, "data.train_eval.samples"), kept_samples(data));
        } else {
            set->samples = kept_samples(data);
        }
    }
    return 0;
}

static int take_fingerprints(struct data *data, struct error *error)
{
    struct fingerprint *training = &data->fingerprints[PRINT_OF_TRAINING];
    int others = 0;

    if (training_files(data) && fingerprint_take(training, training_files(data), error) < 0)
        return -1;
    if (data->split) {
        const size_t length = strlen(training->text);

        snprintf(training->text + length, sizeof training->text - length, ", split %016" PRIx64,
                 split_hash(data->split));
    }

    for (int i = 1; i < data->set_count; i++) {
        struct fingerprint part;

        if (data->sets[i].portion != PORTION_OWN || !data->sets[i].section.text[0])
            continue;
        if (fingerprint_take(&part, data->sets[i].files, error) < 0)
            return -1;
        fingerprint_add(&data->fingerprints[PRINT_OF_OTHERS], &part, ++others);
        data_rest(data, i);
    }
    return 0;
}

static float *filled(int count, float value, struct error *error)
{
    float *values = memory_allocate((size_t)count, sizeof *values, error);

    for (int i = 0; values && i < count; i++)
        values[i] = value;
    return values;
}

static int set_up(struct data *data, struct error *error)
{
    const struct set_facts *stored = &data->schema.facts;
    const uint64_t seed = (uint64_t)config_integer(data->config, "run.seed");
    struct data_statistics *statistics = &data->statistics;

    if (data_share_cache(data, error) < 0 ||
        (!stored->delivers && !(data->augment = augment_create(data->config, seed, &stored->shape,
                                                               stored->encoded, error))))
        return -1;

    const struct sample_shape *shape = data_sample_shape(data);
    if (!(statistics->input_mean = filled(sample_channels(shape), 0, error)) ||
        !(statistics->input_std = filled(sample_channels(shape), 1, error)) ||
        !(statistics->target_mean = filled(shape->outputs, 0, error)) ||
        !(statistics->target_std = filled(shape->outputs, 1, error)) ||
        !(statistics->input_origin =
              memory_allocate((size_t)sample_channels(shape), sizeof(double), error)) ||
        !(statistics->target_origin =
              memory_allocate((size_t)shape->outputs, sizeof(double), error)) ||
        data_take_given(data, error) < 0)
        return -1;
    if (data->cluster->rank != 0)
        return 0;

    if (take_fingerprints(data, error) < 0 || data_preview(data, error) < 0)
        return -1;
    data->description = set_schema_write(&data->schema, error);
    return data->description ? 0 : -1;
}

/* Collective. */
static struct data *begin(const struct config *config, const struct data_choice *choice,
                          const struct cluster *cluster, struct error *error)
{
    struct data *data = memory_allocate(1, sizeof *data, error);

    if (data)
        *data = (struct data){.config = config, .cluster = cluster};
    if (cluster_agree(cluster, data ? data_list_sets(data, choice, error) : -1, error) == 0)
        return data;

    data_close(data);
    return NULL;
}

/* Collective. */
static int finish(struct data *data, struct error *error)
{
    if (cluster_agree(data->cluster, set_up(data, error), error) < 0 ||
        cluster_share_text(data->cluster, &data->description, error) < 0)
        return -1;

    data_share_statistics(data);
    cluster_broadcast(data->cluster, 0, data->fingerprints, sizeof data->fingerprints);
    for (int i = 0; i < data->set_count; i++) {
        if (data->sets[i].files && (i == DATA_TRAIN || data->sets[i].portion == PORTION_OWN))
            note_datasets(data->sets[i].files);
    }
    return 0;
}

static int check_training(const struct data *data, struct error *error)
{
    const struct set_facts *train = &data->schema.facts;

    if (train->shape.outputs < 2 && sample_has_tokens(&train->shape))
        return error_input(error,
                           "%s has one token over and over, so there is nothing to learn; check "
                           "the text or the ids that it was made of",
                           set_origin(training_files(data)));
    if (train->shape.outputs < 2 &&
        (train->shape.target == TARGET_CLASS || train->shape.target == TARGET_SOFT))
        return error_input(
            error,
            "%s: %s has only one class, so there is nothing to learn; check "
            "data.train.target%s",
            set_origin(training_files(data)), train->target[0] ? train->target : "it",
            config_has(data->config, "loss.ignore_index") ? " and loss.ignore_index" : "");
    return 0;
}

struct data *data_open(struct config *config, const struct cluster *cluster, struct error *error)
{
    struct data *data = begin(config, NULL, cluster, error);

    if (!data || open_files(data, &data->sets[DATA_TRAIN], NULL, NULL, error) < 0 ||
        cluster_agree(cluster, set_describe(training_files(data), &data->schema, error), error) <
            0 ||
        split_training(data, error) < 0)
        goto failed;

    data->sets[DATA_TRAIN].samples = kept_samples(data);
    if (check_training(data, error) < 0 || data_learn_rules(data, error) < 0 ||
        dense_resolve(config, data, error) < 0 || data_resolve_augment(config, data, error) < 0 ||
        open_others(data, NULL, error) < 0 ||
        cluster_agree(cluster, data_resolve_keys(config, data, error), error) < 0 ||
        finish(data, error) < 0)
        goto failed;

    if (data->split && data_find_set(data, "val_given") >= 0)
        log_note("val is the part held out by data.split; data.val is scored as val_given");
    return data;

failed:
    data_close(data);
    return NULL;
}

/* The datasets that the config names for training are the first guess for other sets. */
static int read_schema(struct data *data, const char *description, struct error *error)
{
    struct set_schema *schema = &data->schema;
    const struct set_options *options = &schema->options;

    /* The training set need not be named any more. */
    keys_read_set(&schema->options, data->config, "data.train", error);
    if (options->input)
        snprintf(schema->facts.input, SET_MAX_NAME, "/%s",
                 options->input + (*options->input == '/'));
    if (options->target)
        snprintf(schema->facts.target, SET_MAX_NAME, "/%s",
                 options->target + (*options->target == '/'));
    schema->first_file = options->path;
    if (set_schema_read(schema, description, error) < 0)
        return -1;

    /* Sampling and evaluation may have asked for other windows than training had. */
    schema->trained_context = sample_context(&schema->facts.shape);
    if (sample_has_tokens(&schema->facts.shape))
        sample_set_tokens(&schema->facts.shape, (int)config_integer(data->config, "data.context"),
                          schema->facts.shape.outputs);
    return 0;
}

/* Collective. Where all sets are asked for, those with files of their own can do without the rest.
 */
static int open_parts(struct data *data, const struct data_choice *choice, struct error *error)
{
    struct data_set *training = &data->sets[DATA_TRAIN];
    struct data_set *part = &data->sets[1];

    if (data->set_count == 1 || part->portion == PORTION_OWN)
        return 0;
    if (open_files(data, training, NULL, &data->schema, error) == 0)
        return split_training(data, error);

    error_prepend(error, "%s is made of the training files: ", part->name);
    if (choice->set || data->set_count == 2 || training->files)
        return -1;

    log_note("leaving out a set, since %s", error->message);
    memmove(part, part + 1, (size_t)(--data->set_count - 1) * sizeof *part);
    return 0;
}

struct data *data_open_described(const struct config *config, const char *description,
                                 const struct data_choice *choice, const struct cluster *cluster,
                                 struct error *error)
{
    struct data *data = begin(config, choice, cluster, error);

    if (!data || cluster_agree(cluster, read_schema(data, description, error), error) < 0 ||
        open_parts(data, choice, error) < 0 || open_others(data, choice->other, error) < 0 ||
        finish(data, error) < 0) {
        data_close(data);
        return NULL;
    }
    return data;
}
