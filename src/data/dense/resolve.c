#include "data/dense/resolve.h"

#include "base/log.h"
#include "data/dense/measure.h"
#include "data/state.h"

#include <math.h>
#include <stdlib.h>

/* Part of the result of every run with data.standardize_by=auto: how many times one sample's
 * deviation may be another's, for them to be on one scale. */
#define MAX_SPREAD 4

static bool has_masks(const struct sample_shape *shape)
{
    return sample_is_dense(shape) && shape->target == TARGET_CLASS;
}

static int resolve_patches(struct config *config, const struct data *data, struct error *error)
{
    const struct dense_store *store = dense_of(training_files(data))->store;
    const struct set_facts *facts = set_facts(training_files(data));
    const int rank = store->index.form.spatial_rank;
    const int64_t fitting =
        facts->input_bytes / facts->samples / (int64_t)sample_input_bytes(&facts->shape);
    const int64_t for_a_batch =
        facts->is_one_patch ? 1
                            : DIVIDE_UP(config_integer(config, "train.batch"), kept_samples(data));
    const int64_t patches = MIN_OF(MAX_OF(MAX_OF(fitting, for_a_batch), 1), 1 << 22);

    if (!store->points && config_real(config, "augment.foreground") > 0)
        return error_input(error, "augment.foreground needs %s; remove it",
                           has_masks(&facts->shape) ? "an augment.patch other than the whole sample"
                                                    : "masks as targets");
    if (!sample_is_dense(&facts->shape) && config_has(config, "eval.overlap"))
        return error_input(error, "eval.overlap needs masks or fields as targets; remove it");

    if ((rank > 0 && config_resolve(config, "augment.patch",
                                    sides_text(store->patch, rank, ", ").text, error) < 0) ||
        (store->points && config_resolve(config, "augment.foreground",
                                         text_real(store->settings.foreground).text, error) < 0) ||
        (sample_is_dense(&facts->shape) &&
         config_resolve(config, "eval.overlap", text_real(dense_settings_overlap(config)).text,
                        error) < 0))
        return -1;
    return config_resolve(config, "augment.patches_per_sample", text_real((double)patches).text,
                          error);
}

/* Of the samples that are trained on, in the channel where that is largest. */
static double spread_of_deviations(const struct data *data)
{
    const struct dense_store *store = dense_of(training_files(data))->store;
    const int channels = store->index.form.channels[DATA_INPUTS];
    double spread = 1;

    for (int channel = 0; channel < channels; channel++) {
        double least = INFINITY;
        double most = 0;

        for (int64_t i = 0; i < kept_samples(data); i++) {
            const float std =
                store->scales[data_sample_place(data, DATA_TRAIN, i) * channels + channel].std;

            least = fmin(least, std);
            most = data_ignores(std) ? most : fmax(most, std);
        }
        spread = fmax(spread, most / least);
    }
    return spread;
}

/* Collective, with one outcome. A field's size has a meaning, and bytes share one range. */
static int resolve_standardization(struct config *config, struct data *data, struct error *error)
{
    const struct dense_set *set = dense_of(training_files(data));
    struct dense_store *store = set->store;
    const bool is_given = config_has(config, "data.mean");
    const bool decides = config_is_auto(config, "data.standardize_by") && !is_given &&
                         has_masks(&set->set.facts->shape) && !store->index.form.has_bytes &&
                         store->index.window.input == 0;

    if (!config_flag(config, "data.standardize_inputs"))
        return 0;
    if (store->settings.by_sample && is_given)
        return error_input(error,
                           "data.mean has no use with data.standardize_by=sample; remove one");
    if (store->settings.by_sample && store->index.form.spatial_rank == 0)
        return error_input(error, "data.standardize_by=sample needs an axis of space; remove it");

    if ((decides || (store->settings.by_sample && !set->set.facts->is_one_patch)) &&
        dense_survey_scales(set, data->cluster, error) < 0)
        return -1;
    if (decides && spread_of_deviations(data) > MAX_SPREAD) {
        store->settings.by_sample = true;
        log_note("%s: one sample's values vary %.0f times as much as another's, so each is "
                 "standardised by itself; data.standardize_by=set turns that off",
                 set->set.origin, spread_of_deviations(data));
    }
    if (!store->settings.by_sample) {
        free(store->scales);
        store->scales = NULL;
    }

    data->schema.facts.shape.from_bytes &= !store->settings.by_sample;
    return cluster_agree(data->cluster,
                         config_resolve(config, "data.standardize_by",
                                        store->settings.by_sample ? "sample" : "set", error),
                         error);
}

int dense_resolve(struct config *config, struct data *data, struct error *error)
{
    if (!data->schema.facts.has_axes)
        return dense_settings_refuse(config, error);
    if (cluster_agree(data->cluster, resolve_patches(config, data, error), error) < 0)
        return -1;
    return resolve_standardization(config, data, error);
}
