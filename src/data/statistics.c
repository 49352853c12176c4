/* Means and deviations of the training set, and the origins at which the readers centre it. */
#include "data/pass.h"

#include "base/memory.h"
#include "data/data.h"
#include "data/subsample.h"

#include <math.h>
#include <stdlib.h>

/* These are part of every run's result. */
enum {
    SUBSAMPLE_VALUES = 1 << 21,
    MIN_SAMPLES = 128,
    MIN_ROWS = 4096, /* of a table, where each sample gives a column only one value */
    MAX_SAMPLES = 1 << 16,

    /* That a value may lie from the mean. One in a million would lie a thousand away, and one such
     * step can make training diverge. */
    MAX_STDS = 32
};

bool data_is_centred(const struct data *data, enum data_side side)
{
    const struct side_statistics statistics = data_side_statistics(data, side);

    for (size_t i = 0; i < statistics.count; i++) {
        if (statistics.origin[i] != 0)
            return true;
    }
    return false;
}

void data_centre(struct data *data)
{
    for (int side = 0; side < DATA_SIDES; side++) {
        const double *origins =
            data_is_centred(data, side) ? data_side_statistics(data, side).origin : NULL;

        for (int set = 0; set < data->set_count; set++) {
            if (data->sets[set].files)
                set_centre(data->sets[set].files, side, origins);
        }
    }
}

void data_share_statistics(struct data *data)
{
    cluster_broadcast(data->cluster, 0, data->given, sizeof data->given);
    for (int side = 0; side < DATA_SIDES; side++) {
        const struct side_statistics own = data_side_statistics(data, side);

        cluster_broadcast(data->cluster, 0, own.origin, own.count * sizeof *own.origin);
        cluster_broadcast(data->cluster, 0, own.mean, own.count * sizeof *own.mean);
        cluster_broadcast(data->cluster, 0, own.std, own.count * sizeof *own.std);
    }
}

/* Of the samples as validation would see them. */
static int subsample_side(const struct data *data, enum data_side side, struct moments *moments,
                          struct error *error)
{
    const struct side_shape extent = side_shape(data_sample_shape(data), side);
    const size_t count = extent.places * extent.channels;
    const int64_t least = extent.places == 1 ? MIN_ROWS : MIN_SAMPLES;
    const int64_t wanted = MAX_OF(SUBSAMPLE_VALUES / (int64_t)count, least);
    const struct subsample subsample =
        subsample_make(data_samples(data, DATA_TRAIN), MIN_OF(wanted, MAX_SAMPLES));
    struct augment_workspace *workspace = augment_workspace_create(error);
    void *values = memory_allocate(count, number_bytes(extent.type), error);
    int result = workspace && values ? 0 : -1;

    for (int64_t i = 0; i < subsample.count && result == 0; i++) {
        const int64_t sample = subsample_sample(&subsample, i);

        if (data->schema.facts.has_axes) {
            struct moments *const sides[] = {side == DATA_INPUTS ? moments : NULL,
                                             side == DATA_TARGETS ? moments : NULL};

            result = set_measure(training_files(data), data_sample_place(data, DATA_TRAIN, sample),
                                 &(uint64_t){0}, sides, error);
            continue;
        }
        result = side == DATA_TARGETS
                     ? set_read_target(training_files(data),
                                       data_sample_place(data, DATA_TRAIN, sample), values, error)
                     : data_deliver(data, DATA_TRAIN, sample, -1, workspace, values, NULL, error);
        if (result == 0)
            moments_add(moments, extent.channels, extent.places, extent.type, values);
    }

    free(values);
    augment_workspace_destroy(workspace);
    return result;
}

/* What is constant in a subsample may vary elsewhere, and the deviations of bytes are within their
 * range.
 */
static float constant_std(const struct data *data, enum data_side side, bool has_seen_all)
{
    if (side == DATA_TARGETS)
        return 1;
    if (sample_element(data_sample_shape(data)) == ELEMENT_U8)
        return UINT8_MAX;
    return has_seen_all ? DATA_IGNORING_STD : 1;
}

/* An input that given statistics ignore may vary in this training set. */
static bool is_open(const struct data *data, enum data_side side, size_t channel)
{
    if (side == DATA_INPUTS && data->is_quantity && !data->is_quantity[channel])
        return false;
    return data_would_measure(data, side) ||
           data_ignores(data_side_statistics(data, side).std[channel]);
}

static bool has_open(const struct data *data, enum data_side side)
{
    for (size_t i = 0; i < data_side_statistics(data, side).count; i++) {
        if (is_open(data, side, i))
            return true;
    }
    return false;
}

/* A checkpoint holds the origin plus the mean as one double, so the mean is what that sum gives
 * back. */
static void conclude(const struct data *data, enum data_side side, const struct moments *moments,
                     bool has_seen_all)
{
    const struct side_statistics statistics = data_side_statistics(data, side);

    for (size_t i = 0; i < statistics.count; i++) {
        if (!is_open(data, side, i) || moments[i].count == 0)
            continue;

        const double whole = statistics.origin[i] + (float)moments_mean(&moments[i]);
        const float std =
            (float)fmax(moments_std(&moments[i]), moments_reach(&moments[i]) / MAX_STDS);

        statistics.mean[i] = (float)(whole - statistics.origin[i]);
        statistics.std[i] = isnormal(std) ? std : constant_std(data, side, has_seen_all);
    }
}

/* A source may have no end of samples. */
static bool reads_all_training(const struct data *data)
{
    const struct set *files = training_files(data);

    return data_verifies(data) &&
           (!set_given(files)->source || set_facts(files)->input_bytes <= SET_SMALL_BYTES);
}

/* Collective. Decoding every picture would take an epoch, and the range of a byte leaves a
 * subsample of them little to miss. */
static int measure(struct data *data, struct moments *const *moments, struct error *error)
{
    const bool reads_all = reads_all_training(data);
    struct moments *const in_pass[DATA_SIDES] = {
        reads_all && !data->schema.facts.encoded ? moments[DATA_INPUTS] : NULL,
        reads_all ? moments[DATA_TARGETS] : NULL};
    int result = 0;

    if ((reads_all && data_take_digest(data, PRINT_OF_TRAINING, in_pass, true, error) < 0) ||
        (data_verifies(data) && data_take_digest(data, PRINT_OF_OTHERS, NULL, true, error) < 0))
        return -1;

    for (int side = 0; side < DATA_SIDES && data->cluster->rank == 0 && result == 0; side++) {
        if (moments[side] && !in_pass[side])
            result = subsample_side(data, side, moments[side], error);
        if (moments[side] && result == 0)
            conclude(data, side, moments[side], in_pass[side] != NULL);
    }
    return cluster_agree(data->cluster, result, error);
}

int data_measure(struct data *data, struct error *error)
{
    struct moments *moments[DATA_SIDES] = {NULL};
    int result = 0;

    data_share_statistics(data);
    data_centre(data);
    for (int side = 0; side < DATA_SIDES && result == 0; side++) {
        if (has_open(data, side) &&
            !(moments[side] = memory_allocate(data_side_statistics(data, side).count,
                                              sizeof(struct moments), error)))
            result = -1;
    }
    if (cluster_agree(data->cluster, result, error) < 0 || measure(data, moments, error) < 0)
        result = -1;
    else
        data_share_statistics(data);

    free(moments[DATA_INPUTS]);
    free(moments[DATA_TARGETS]);
    return result;
}
