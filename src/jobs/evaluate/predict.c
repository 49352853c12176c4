#include "jobs/evaluate/predict.h"

#include "base/clock.h"
#include "base/finite.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/consensus.h"
#include "data/set_truth.h"
#include "store/predictions/predictions.h"
#include "train/evaluation/forward.h"

#include <stdlib.h>

#define SECONDS_BETWEEN_NOTES 10.0

struct prediction {
    struct engine *engine;
    const struct cluster *cluster;
    struct forward forward; /* a sample's note is 1 if it could not be read */
    int64_t total;          /* 0 if it is not known */
    int64_t done;

    /* One or the other. The buffer's targets stay zeros. */
    struct feed feed;
    struct file_loader *file_loader;
    char *buffer;

    /* On rank 0. */
    struct label_names label_names;
    struct set_truth set_truth;
    struct predictions *file;
    struct prediction_counts *counts;
    double noted_at;
};

static struct file_loader_share share_of(const struct prediction *prediction)
{
    const struct engine *engine = prediction->engine;
    const struct plan_options *sizes = &engine->resolved->plan_options;

    return (struct file_loader_share){sizes->batch, engine->layout.slots.first * sizes->micro_batch,
                                      forward_places(&prediction->forward),
                                      engine->backend->options.threads};
}

static int open_samples(struct prediction *prediction, const struct file_loader_request *input,
                        struct error *error)
{
    const struct engine *engine = prediction->engine;
    const struct file_loader_share share = share_of(prediction);

    if (!input) {
        prediction->total = data_samples(engine->resolved->data, PREDICTED_SET);
        return feed_open(&prediction->feed, engine, PREDICTED_SET, 0,
                         DIVIDE_UP(prediction->total, share.batch_size), error);
    }

    prediction->file_loader = file_loader_open(input, engine->resolved->data, share, error);
    if (!prediction->file_loader)
        return -1;

    prediction->total = file_loader_total(prediction->file_loader);
    prediction->buffer = forward_allocate_batch(engine, error);
    return prediction->buffer ? 0 : -1;
}

/* A model that returns only its loss still has features. */
static int describe_rows(struct label_names *label_names, const struct resolved_run *resolved,
                         struct error *error)
{
    const int result = label_names_open(label_names, resolved->data, error);

    label_names->features = resolved->plan->features;
    if (resolved->model->lacks_outputs) {
        label_names->target = TARGET_REAL;
        label_names->outputs = 0;
    }
    return result;
}

static int prepare(struct prediction *prediction, const struct file_loader_request *input,
                   const char *output, struct error *error)
{
    const struct data *data = prediction->engine->resolved->data;
    const char *origin = input ? input->path : data_set_origin(data, PREDICTED_SET);

    if (input && data_stored(data)->has_axes)
        return error_input(error,
                           "%s is not HDF5, which a model that was trained with data.train.axes "
                           "takes; store the samples as its training set does",
                           input->path);
    if ((prediction->cluster->rank == 0 && predictions_check_place(origin, output, error) < 0) ||
        forward_open(&prediction->forward, prediction->engine, 1, error) < 0 ||
        open_samples(prediction, input, error) < 0)
        return -1;
    if (prediction->cluster->rank != 0)
        return 0;

    if (describe_rows(&prediction->label_names, prediction->engine->resolved, error) < 0 ||
        (!input && set_truth_open(&prediction->set_truth, data, PREDICTED_SET, error) < 0))
        return -1;

    prediction->label_names.has_truth = prediction->label_names.outputs > 0 &&
                                        (input ? file_loader_has_truth(prediction->file_loader)
                                               : prediction->set_truth.files != NULL);
    prediction->file = predictions_create(output, &prediction->label_names, error);
    return prediction->file ? 0 : -1;
}

/* Returns how many samples the batch has over all ranks: 0 at the end, or -1. */
static int run_batch(struct prediction *prediction, struct error *error)
{
    const struct file_loader_share share = share_of(prediction);
    struct forward *forward = &prediction->forward;

    if (!prediction->file_loader) {
        const int samples = (int)MIN_OF(prediction->total - prediction->done, share.batch_size);

        return samples > 0 && forward_feed(forward, &prediction->feed, NULL, error) < 0 ? -1
                                                                                        : samples;
    }

    const int samples =
        file_loader_next(prediction->file_loader, prediction->buffer, forward->notes, error);
    const int own = MIN_OF(samples - share.first, share.count);
    return own > 0 && forward_run(forward, prediction->buffer, own, error) < 0 ? -1 : samples;
}

void predict_note_progress(double *noted_at, int64_t done, int64_t total)
{
    if (clock_seconds() - *noted_at < SECONDS_BETWEEN_NOTES)
        return;
    *noted_at = clock_seconds();
    log_note("predicted %s%s%s samples", text_count(done).text, total > 0 ? " of " : "",
             total > 0 ? text_count(total).text : "");
}

int predict_check_agreement(const struct cluster *cluster, int64_t samples, struct error *error)
{
    double bounds[] = {(double)samples, (double)-samples};

    cluster_most(cluster, bounds, COUNT_OF(bounds));
    if (bounds[0] == -bounds[1])
        return 0;
    return error_input(error, "the ranks find different numbers of samples; give all the "
                              "same input, and leave it as it is while they read");
}

static char *name_sample(const struct prediction *prediction, int place, struct error *error)
{
    if (prediction->file_loader)
        return file_loader_name(prediction->file_loader, place, error);
    return data_sample_name(prediction->engine->resolved->data, PREDICTED_SET,
                            prediction->done + place, error);
}

static int find_truth(struct prediction *prediction, int place, struct truth *truth,
                      struct error *error)
{
    const struct label_names *label_names = &prediction->label_names;

    if (label_names->has_truth && !prediction->file_loader)
        return set_truth_read(&prediction->set_truth, label_names, prediction->done + place, truth,
                              error);
    if (label_names->has_truth)
        *truth = file_loader_truth(prediction->file_loader, label_names, place);
    return 0;
}

static int write_batch(struct prediction *prediction, int samples, struct error *error)
{
    int result = 0;

    for (int place = 0; place < samples && result == 0; place++) {
        if (prediction->forward.notes[place] != 0) {
            file_loader_warn(prediction->file_loader, place);
            prediction->counts->skipped++;
            continue;
        }

        const float *outputs = forward_outputs(&prediction->forward, place);
        struct truth truth = {0};
        char *name = find_truth(prediction, place, &truth, error) < 0
                         ? NULL
                         : name_sample(prediction, place, error);

        if (name && !finite_all(outputs, (size_t)prediction->label_names.outputs) &&
            ++prediction->counts->not_finite <= PREDICT_MAX_NAMED_FAULTS)
            log_warning("sample %s has no prediction, as the model's outputs for it are not "
                        "finite; look for extreme values in its input",
                        name);
        result = name ? predictions_add(prediction->file, name, outputs,
                                        forward_features(&prediction->forward, place), truth, error)
                      : -1;
        prediction->counts->written++;
        free(name);
    }
    predict_note_progress(&prediction->noted_at, prediction->done, prediction->total);
    return result;
}

/* Collective, though a last failure may be rank 0's alone. */
static int run_batches(struct prediction *prediction, int result, struct error *error)
{
    const struct cluster *cluster = prediction->cluster;

    for (;;) {
        const int samples = result < 0 ? -1 : run_batch(prediction, error);
        struct consensus consensus = {0};

        forward_serve(prediction->engine);
        if (consensus_reach(cluster, &consensus, MIN_OF(samples, 0), error) < 0)
            return -1;
        if (consensus.signals)
            return forward_interrupted(consensus.signals, error);
        if (predict_check_agreement(cluster, samples, error) < 0)
            return -1;
        if (samples == 0)
            return 0;

        forward_gather(&prediction->forward);
        if (cluster->rank == 0)
            result = write_batch(prediction, samples, error);
        prediction->done += samples;
    }
}

static int finish(const struct prediction *prediction, const struct file_loader_request *input,
                  struct error *error)
{
    if (input && prediction->counts->written == 0)
        return error_input(error, "%s holds no sample that can be read", input->path);
    return predictions_finish(prediction->file, error);
}

int predict(struct engine *engine, const struct file_loader_request *input, const char *output,
            struct prediction_counts *counts, struct error *error)
{
    struct backend *backend = engine->backend;
    struct prediction prediction = {.engine = engine,
                                    .cluster = backend->options.cluster,
                                    .counts = counts,
                                    .noted_at = clock_seconds()};

    *counts = (struct prediction_counts){0};
    int result = run_batches(&prediction, prepare(&prediction, input, output, error), error);
    if (result == 0)
        result = cluster_agree(prediction.cluster,
                               prediction.file ? finish(&prediction, input, error) : 0, error);

    predictions_destroy(prediction.file);
    set_truth_close(&prediction.set_truth);
    label_names_release(&prediction.label_names);
    backend->type->release_host(backend, prediction.buffer);
    file_loader_close(prediction.file_loader);
    feed_close(&prediction.feed);
    forward_close(&prediction.forward);
    return result;
}
