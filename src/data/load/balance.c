#include "data/load/balance.h"

#include "data/state.h"
#include "data/subsample.h"
#include "model/loss.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_RATIO = 2,
    SOURCE_SAMPLES = 4096, /* a source makes each sample whole, so only so many are counted */
    MARGIN = 3             /* standard deviations of such a count */
};

static int count_in_source(struct set *source, const struct subsample *subsample, int64_t *counts,
                           struct error *error)
{
    for (int64_t i = 0; i < subsample->count; i++) {
        int32_t label;

        if (set_read_target(source, subsample_sample(subsample, i), &label, error) < 0)
            return -1;
        counts[label]++;
    }
    return 0;
}

static int compare_counts(struct set *files, struct error *error)
{
    const struct set_facts *facts = set_facts(files);
    const bool is_source = set_given(files)->source != NULL;
    const struct subsample subsample =
        subsample_make(facts->samples, is_source ? SOURCE_SAMPLES : facts->samples);
    const double margin = subsample.count < facts->samples ? MARGIN : 0;
    int64_t *counts = memory_allocate((size_t)facts->shape.outputs, sizeof *counts, error);
    double most = 0;
    double least = INFINITY;

    if (!counts || (is_source ? count_in_source(files, &subsample, counts, error)
                              : set_count_classes(files, counts, error)) < 0) {
        free(counts);
        return -1;
    }

    for (int i = 0; i < facts->shape.outputs; i++) {
        most = fmax(most, (double)counts[i]);
        least = counts[i] > 0 ? fmin(least, (double)counts[i]) : least;
    }
    free(counts);
    return most - margin * sqrt(most) > MAX_RATIO * (least + margin * sqrt(least));
}

int balance_is_uneven(const struct data *data, struct error *error)
{
    const int uneven = data->cluster->rank == 0 ? compare_counts(training_files(data), error) : 0;

    if (cluster_agree(data->cluster, MIN_OF(uneven, 0), error) < 0)
        return -1;
    return cluster_any(data->cluster, uneven > 0);
}

/* `weights` are zeros, and serve as counts first. */
static int find_weights(const struct data *data, double *weights, struct error *error)
{
    struct set *files = training_files(data);
    const struct set_facts *facts = set_facts(files);
    const int64_t samples = data_samples(data, DATA_TRAIN);
    int occurring = 0;

    if (facts->shape.target != TARGET_CLASS)
        return error_input(error,
                           "loss.class_weights=balanced needs one class for each sample, but %s "
                           "has probabilities; list the weights instead",
                           set_origin(files));

    int32_t *classes = memory_allocate((size_t)facts->samples, sizeof *classes, error);
    const int result = classes ? set_read_classes(files, classes, error) : -1;

    for (int64_t i = 0; result == 0 && i < samples; i++)
        occurring += weights[classes[data_sample_place(data, DATA_TRAIN, i)]]++ == 0;
    for (int i = 0; i < facts->shape.outputs; i++)
        weights[i] = weights[i] > 0 ? (double)samples / (occurring * weights[i]) : 1;
    free(classes);
    return result;
}

int balance_weigh_classes(struct data *data, struct error *error)
{
    const size_t classes = (size_t)data_sample_shape(data)->outputs;

    if (!balance_lacks_weights(data))
        return 0;

    double *weights = balance_make_room(data, error);
    const bool found =
        weights && (data->cluster->rank != 0 || find_weights(data, weights, error) == 0);

    if (cluster_agree(data->cluster, found ? 0 : -1, error) < 0)
        return -1;
    cluster_broadcast(data->cluster, 0, weights, classes * sizeof *weights);
    return 0;
}

const double *balance_class_weights(const struct data *data)
{
    const double *listed;

    return config_list(data->config, "loss.class_weights", &listed) > 0 ? listed
                                                                        : data->balanced_weights;
}

const double *balance_found_weights(const struct data *data)
{
    return data->balanced_weights;
}

bool balance_lacks_weights(const struct data *data)
{
    return loss_balances_classes(data->config) && !data->balanced_weights;
}

double *balance_make_room(struct data *data, struct error *error)
{
    data->balanced_weights =
        memory_allocate((size_t)data_sample_shape(data)->outputs, sizeof(double), error);
    return data->balanced_weights;
}
