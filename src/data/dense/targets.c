#include "data/dense/targets.h"

#include "base/log.h"
#include "data/dense/labels.h"
#include "data/dense/patch.h"
#include "data/read/classes.h"
#include "data/read/targets.h"
#include "data/subsample.h"
#include "model/loss.h"

#include <math.h>
#include <stdlib.h>

/* These are part of every run's result. */
enum {
    SMALL_LABELS = 32, /* below this, labels are the classes' numbers even if few occur */
    MANY_LABELS = 64,  /* past this, whole numbers need a loss's name to be classes */
    LOOKED_AT = 64,    /* samples, where not all are read */
    USUAL_IGNORED = 255
};

static struct catalog *catalog_of(const struct dense_set *set)
{
    return &set->store->index.catalog;
}

static void set_target(const struct dense_set *set, enum target_kind kind, int outputs,
                       bool is_dense)
{
    struct sample_shape *shape = &catalog_of(set)->summary.facts.shape;

    (is_dense ? sample_set_dense_target : sample_set_target)(shape, kind, outputs);
}

static int make_room_for_points(struct dense_store *store, struct error *error)
{
    const struct dense_index *index = &store->index;

    if (index->catalog.schema || !index->catalog.options.config || !index->form.is_dense ||
        store->settings.foreground == 0 || index->catalog.summary.facts.is_one_patch)
        return 0;

    store->first_points = memory_allocate(index->block_count + 1, sizeof(int64_t), error);
    if (!store->first_points)
        return -1;
    for (size_t i = 0; i < index->block_count; i++)
        store->first_points[i + 1] =
            store->first_points[i] +
            block_samples(&index->blocks[i]) * dense_point_count(&index->blocks[i]);
    store->points =
        memory_allocate((size_t)store->first_points[index->block_count], sizeof(int64_t), error);
    return store->points ? 0 : -1;
}

static int refuse_label(const struct dense_set *set, const struct label_findings *findings,
                        struct error *error)
{
    const struct dense_index *index = &set->store->index;
    const bool is_fraction = findings->fraction.sample != INT64_MAX;
    const struct label_fault *fault = is_fraction ? &findings->fraction : &findings->stray;
    const bool is_label = !is_fraction && fault->value >= 0 && fault->value < DENSE_LABELS;

    if (isnan(fault->value))
        error_describe(error, STINT_BAD_INPUT, "is NaN or missing, but each sample needs a target");
    else if (is_label)
        error_describe(error, STINT_BAD_INPUT,
                       "has the label %.0f, which the training set does not have; mend the data",
                       fault->value);
    else
        error_describe(
            error, STINT_BAD_INPUT, "has %.7g, but a label is a whole number from 0 to %d; %s",
            fault->value, DENSE_LABELS - 1,
            index->catalog.schema ? "mend the data" : "set loss.name=mse if these are real values");
    if (index->form.is_dense && !is_fraction)
        error_append(error, ", or set loss.ignore_index=%.0f to leave such places out",
                     fault->value);
    dense_index_blame(index, fault->sample, DATA_TARGETS, 0, error);
    return -1;
}

static bool is_faulty(const struct label_findings *findings)
{
    return findings->fraction.sample != INT64_MAX || findings->stray.sample != INT64_MAX;
}

/* Without a loss's name, whole numbers might as well be counts or grey levels. */
static int check_label_count(const struct dense_set *set, int count, int largest, bool is_told,
                             struct error *error)
{
    const struct catalog *catalog = catalog_of(set);
    const bool is_spread = !set->store->index.form.is_dense && count > 2 && largest >= 2 * count;

    if (count > DENSE_MAX_CLASSES)
        error_describe(error, STINT_BAD_INPUT,
                       "has %d labels, past the limit of %d; set loss.name=mse if they are values",
                       count, DENSE_MAX_CLASSES);
    else if (!is_told && !catalog->options.lenient && (count > MANY_LABELS || is_spread))
        error_describe(error, STINT_BAD_INPUT,
                       "has %d different whole numbers, up to %d; set loss.name to %s if they are "
                       "classes, or to mse if they are values",
                       count, largest,
                       set->store->index.form.is_dense ? "dice_cross_entropy" : "cross_entropy");
    else
        return 0;
    return targets_blame(catalog, error);
}

/* The classes are 0 up to the largest label or, where few of those occur, the labels that do. */
static int make_classes(const struct dense_set *set, const struct label_findings *findings,
                        bool is_told, struct error *error)
{
    struct dense_store *store = set->store;
    struct catalog *catalog = catalog_of(set);
    int count = 0;
    int largest = 0;
    int classes = 0;

    for (int label = 0; label < DENSE_LABELS; label++) {
        count += labels_has(findings, label);
        largest = labels_has(findings, label) ? label : largest;
    }

    const bool by_index = catalog->options.classes == CLASSES_BY_INDEX ||
                          (labels_has(findings, 0) && largest < MAX_OF(SMALL_LABELS, 2 * count));
    if (check_label_count(set, count, largest, is_told, error) < 0 ||
        (by_index && check_label_count(set, largest + 1, largest, true, error) < 0))
        return -1;

    json_t *names = json_array();
    for (int label = 0; label <= largest; label++) {
        if (by_index || labels_has(findings, label)) {
            store->class_of[label] = (int16_t)classes++;
            json_array_append_new(names, json_sprintf("%d", label));
        }
    }
    if (largest == USUAL_IGNORED && count > 2 && labels_has(findings, 1) && !by_index &&
        catalog->options.config)
        log_note("%s: the label 255 is a class; if it marks places without one, set "
                 "loss.ignore_index=255",
                 catalog->options.path);

    set_target(set, TARGET_CLASS, classes, store->index.form.is_dense);
    catalog->summary.facts.shape.lacks_background =
        store->index.form.is_dense && !by_index && !labels_has(findings, 0);
    return catalog_name_classes(catalog, names, error);
}

/* Collective, with one outcome. Returns 1 for classes, or 0 if the numbers are plainly none. */
static int settle_classes(struct dense_set *set, bool is_told, const struct cluster *cluster,
                          struct error *error)
{
    struct dense_store *store = set->store;
    const bool has_classes = catalog_of(set)->schema != NULL;
    const struct label_findings *findings = &store->findings;

    if (cluster_agree(cluster, make_room_for_points(store, error), error) < 0 ||
        labels_survey(set, has_classes, cluster, error) < 0)
        return -1;

    if (!is_told && (findings->fraction.sample != INT64_MAX ||
                     (catalog_of(set)->options.lenient && is_faulty(findings)))) {
        free(store->points);
        store->points = NULL;
        return 0;
    }
    if (is_faulty(findings))
        return refuse_label(set, findings, error);

    catalog_of(set)->summary.target_hash = findings->hash;
    if (has_classes)
        return 1;
    return cluster_agree(cluster, make_classes(set, findings, is_told, error), error) < 0 ? -1 : 1;
}

/* Hashes the middle of some targets, which are no classes. `*kind` becomes what they look like. */
static int look_at_values(struct dense_set *set, enum target_kind *kind, struct error *error)
{
    const struct sample_shape *shape = &set->set.facts->shape;
    const struct subsample subsample = subsample_make(set->set.facts->samples, LOOKED_AT);
    const struct region whole =
        region_whole(sample_is_dense(shape) ? set->store->patch : (int64_t[]){1, 1, 1});
    float *values = memory_allocate(1, sample_target_bytes(shape), error);
    uint64_t *hash = &catalog_of(set)->summary.target_hash;
    bool is_binary = !sample_is_dense(shape) && shape->outputs > 1;
    bool is_one_hot = true;
    int result = values ? 0 : -1;

    for (int64_t i = 0; result == 0 && i < subsample.count; i++) {
        double sum = 0;

        result = patch_read_middle(set, subsample_sample(&subsample, i), NULL, values, error);
        *hash = values_mix(*hash, values_hash(values, &whole, whole.sides, shape->outputs));
        for (int output = 0; output < shape->outputs; output++) {
            is_binary &= values[output] == 0 || values[output] == 1;
            sum += values[output];
        }
        is_one_hot &= sum == 1;
    }
    free(values);
    *kind = !is_binary ? TARGET_REAL : is_one_hot ? TARGET_SOFT : TARGET_MULTI_LABEL;
    return result;
}

static int check_masks(const struct dense_set *set, bool is_told, enum op_loss loss,
                       struct error *error)
{
    const struct dense_form *form = &set->store->index.form;
    const int channels = form->channels[DATA_TARGETS];

    if (!form->is_dense || (is_told ? loss_is_for_values(loss) : !form->has_whole_targets))
        return 0;
    if (channels > 1)
        error_describe(error, STINT_BAD_INPUT,
                       "has %d channels, but a mask has one label at each place; store their "
                       "argmax, or set loss.name=mse if they are values",
                       channels);
    else if (is_told && loss == LOSS_BINARY_CROSS_ENTROPY)
        error_describe(error, STINT_BAD_INPUT,
                       "is a mask, for which loss.name=cross_entropy serves with two classes too");
    else
        return 0;
    return targets_blame(catalog_of(set), error);
}

static int settle_training(struct dense_set *set, const struct cluster *cluster,
                           struct error *error)
{
    const struct catalog *catalog = catalog_of(set);
    const struct set_options *options = &catalog->options;
    const struct dense_form *form = &set->store->index.form;
    const int channels = form->channels[DATA_TARGETS];
    const bool is_told = options->has_loss || catalog->summary.has_stated_target;
    const enum op_loss loss = options->has_loss                               ? options->loss
                              : catalog->summary.stated_target == TARGET_REAL ? LOSS_MSE
                                                                              : LOSS_CROSS_ENTROPY;
    const bool predicts_itself = form->predicts_itself;
    enum target_kind kind = TARGET_REAL;

    if (!(predicts_itself && !is_told) && check_masks(set, is_told, loss, error) < 0)
        return -1;
    if (channels == 1 && (is_told ? loss == LOSS_CROSS_ENTROPY : !predicts_itself)) {
        const int settled = settle_classes(set, is_told, cluster, error);

        if (settled != 0)
            return MIN_OF(settled, 0);
    }

    set_target(set, TARGET_REAL, channels, form->is_dense);
    if (cluster_agree(cluster, look_at_values(set, &kind, error), error) < 0)
        return -1;
    if (is_told)
        kind = loss_is_for_values(loss)     ? TARGET_REAL
               : loss == LOSS_CROSS_ENTROPY ? TARGET_SOFT
                                            : TARGET_MULTI_LABEL;
    set_target(set, predicts_itself && !is_told ? TARGET_REAL : kind, channels, form->is_dense);
    return 0;
}

static int match_training(struct dense_set *set, const struct cluster *cluster, struct error *error)
{
    struct dense_store *store = set->store;
    const struct catalog *catalog = catalog_of(set);
    const struct sample_shape *known = &catalog->schema->facts.shape;
    const struct dense_form *form = &store->index.form;
    const int channels = known->target == TARGET_CLASS ? 1 : known->outputs;
    enum target_kind ignored;

    set_target(set, known->target, known->outputs, sample_is_dense(known));
    catalog_of(set)->summary.facts.shape.lacks_background = known->lacks_background;
    if (catalog->options.no_targets)
        return 0;
    if (form->is_dense != sample_is_dense(known) || form->channels[DATA_TARGETS] != channels) {
        error_describe(error, STINT_BAD_INPUT,
                       "has %d value%s for each %s, but the training set has %d for each %s; check "
                       "%s.target",
                       form->channels[DATA_TARGETS], text_plural(form->channels[DATA_TARGETS]),
                       form->is_dense ? "place" : "sample", channels,
                       sample_is_dense(known) ? "place" : "sample", catalog->options.key);
        return targets_blame(catalog, error);
    }
    if (known->target != TARGET_CLASS)
        return cluster_agree(cluster, look_at_values(set, &ignored, error), error);

    json_t *names = classes_parse(catalog->schema->class_names);
    for (int i = 0; i < MIN_OF(known->outputs, DENSE_MAX_CLASSES); i++) {
        int64_t label;

        if (text_to_integer(json_string_value(json_array_get(names, (size_t)i)), &label) &&
            label >= 0 && label < DENSE_LABELS)
            store->class_of[label] = (int16_t)i;
    }
    json_decref(names);
    return settle_classes(set, true, cluster, error) < 0 ? -1 : 0;
}

int dense_settle_targets(struct dense_set *set, const struct cluster *cluster, struct error *error)
{
    struct dense_store *store = set->store;

    for (int label = 0; label < DENSE_LABELS; label++)
        store->class_of[label] = TARGET_IGNORED;
    if ((catalog_of(set)->schema ? match_training : settle_training)(set, cluster, error) < 0)
        return -1;

    if (store->settings.ignored >= 0 && store->settings.ignored < DENSE_LABELS)
        store->class_of[(int)store->settings.ignored] = TARGET_IGNORED;
    return 0;
}
