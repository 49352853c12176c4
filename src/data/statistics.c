/* Means and deviations, from a survey of the training set. */
#include "data/state.h"

#include "base/memory.h"
#include "data/survey.h"

#include <math.h>
#include <stdlib.h>

/* These are part of every run's result. */
enum {
    SURVEY_VALUES = 1 << 21,
    LEAST_SAMPLES = 128,
    LEAST_ROWS = 4096, /* of a table, where each sample gives a column only one value */
    MOST_SAMPLES = 1 << 16
};

/* Sums of each value's distance from the first, which keeps a large mean from drowning the rest. */
struct moments {
    double origin;
    double sum;
    double squares;
};

struct measurement {
    const struct data *data;
    enum data_side side;
    enum element element;
    size_t channels;
    size_t places; /* values that a sample has for each channel */
    float *mean;
    float *deviation;
};

static double value_at(const void *values, enum element element, size_t index)
{
    if (element == ELEMENT_U8)
        return ((const uint8_t *)values)[index];
    return ((const float *)values)[index];
}

static void add_sample(const struct measurement *measurement, const void *values, bool is_first,
                       struct moments *channels)
{
    const size_t count = measurement->places * measurement->channels;

    for (size_t channel = 0; channel < measurement->channels; channel++) {
        struct moments moments = channels[channel];

        if (is_first)
            moments.origin = value_at(values, measurement->element, channel);
        for (size_t i = channel; i < count; i += measurement->channels) {
            const double distance = value_at(values, measurement->element, i) - moments.origin;

            moments.sum += distance;
            moments.squares += distance * distance;
        }
        channels[channel] = moments;
    }
}

/* A constant gets a deviation of 1, and so becomes 0. */
static void conclude(const struct measurement *measurement, const struct moments *channels,
                     double count)
{
    for (size_t channel = 0; channel < measurement->channels; channel++) {
        const double shift = channels[channel].sum / count;
        const float deviation =
            (float)sqrt(fmax(channels[channel].squares / count - shift * shift, 0));

        measurement->mean[channel] = (float)(channels[channel].origin + shift);
        measurement->deviation[channel] = isnormal(deviation) ? deviation : 1;
    }
}

static int measure(const struct measurement *measurement, struct error *error)
{
    const struct data *data = measurement->data;
    const size_t count = measurement->places * measurement->channels;
    const int64_t least = measurement->places == 1 ? LEAST_ROWS : LEAST_SAMPLES;
    const int64_t wanted = MAX_OF(SURVEY_VALUES / (int64_t)count, least);
    const struct survey survey =
        survey_make(data_samples(data, DATA_TRAIN), MIN_OF(wanted, MOST_SAMPLES));
    struct augment_workspace *workspace = augment_workspace_create(error);
    struct moments *channels = memory_allocate(measurement->channels, sizeof *channels, error);
    void *values = memory_allocate(count, element_bytes(measurement->element), error);
    int result = workspace && channels && values ? 0 : -1;

    for (int64_t i = 0; i < survey.count && result == 0; i++) {
        const int64_t sample = survey_sample(&survey, i);

        result = measurement->side == DATA_TARGETS
                     ? set_read_target(training_files(data),
                                       data_sample_place(data, DATA_TRAIN, sample), values, error)
                     : data_deliver(data, DATA_TRAIN, sample, -1, workspace, values, NULL, error);
        if (result == 0)
            add_sample(measurement, values, i == 0, channels);
    }
    if (result == 0)
        conclude(measurement, channels, (double)survey.count * (double)measurement->places);

    free(values);
    free(channels);
    augment_workspace_destroy(workspace);
    return result;
}

/* Collective. */
static int measure_for_all(const struct measurement *measurement, struct error *error)
{
    const struct cluster *cluster = measurement->data->cluster;
    const size_t bytes = measurement->channels * sizeof(float);
    const bool measures =
        cluster->rank == 0 && data_would_measure(measurement->data, measurement->side);

    if (cluster_agree(cluster, measures ? measure(measurement, error) : 0, error) < 0)
        return -1;
    cluster_broadcast(cluster, 0, measurement->mean, bytes);
    cluster_broadcast(cluster, 0, measurement->deviation, bytes);
    return 0;
}

int data_measure(struct data *data, struct error *error)
{
    const struct sample_form *form = data_form(data);
    const struct measurement inputs = {.data = data,
                                       .element = form->element,
                                       .channels = (size_t)form->channels,
                                       .places = (size_t)form->height * (size_t)form->width,
                                       .mean = data->statistics.input_mean,
                                       .deviation = data->statistics.input_deviation};
    const struct measurement targets = {.data = data,
                                        .side = DATA_TARGETS,
                                        .element = ELEMENT_F32,
                                        .channels = (size_t)form->outputs,
                                        .places = 1,
                                        .mean = data->statistics.target_mean,
                                        .deviation = data->statistics.target_deviation};

    return measure_for_all(&inputs, error) < 0 ? -1 : measure_for_all(&targets, error);
}
