#include "jobs/evaluate/predict_dense.h"

#include "base/clock.h"
#include "base/log.h"
#include "data/dense/raster_scale.h"
#include "jobs/evaluate/dense_output.h"
#include "jobs/evaluate/output_folder.h"
#include "train/evaluation/forward.h"
#include "train/evaluation/sliding.h"

#include <stdlib.h>

struct prediction {
    struct data *data;
    const struct cluster *cluster;
    const char *output;
    bool to_folder;
    bool has_begun_folder;
    struct label_names label_names;
    int64_t total;
    double counts[2]; /* on this rank: the samples, and those whose outputs are not finite */
    double noted_at;

    /* The input is rasters, or else a set. Those from shards become rasters again in a folder. */
    bool has_rasters;
    struct path root;
    struct raster_folder rasters;
    struct raster_hint hint;
    const char *lacking_ending; /* that the output would need, as the first raster's result */
    struct dense_output *hdf5;  /* NULL if rasters are written */
};

/* On rank 0. */
static int check_output(struct prediction *prediction, const char *input, struct error *error)
{
    const char *output = prediction->output;

    if (prediction->to_folder) {
        prediction->has_begun_folder = output_folder_begin(output, input, error) == 0;
        return prediction->has_begun_folder ? 0 : -1;
    }
    if (!prediction->has_rasters && predictions_is_hdf5(output))
        return predictions_check_place(input, output, error);
    if (!prediction->has_rasters || file_is_folder(input) || predictions_is_hdf5(output) ||
        text_ends_with(output, ".csv"))
        return error_input(error, "the model predicts %s, which %s cannot hold; give -o a folder%s",
                           prediction->label_names.target == TARGET_CLASS ? "masks" : "fields",
                           output,
                           prediction->has_rasters ? ", with a / at its end" : " or an .h5 file");
    if (prediction->lacking_ending)
        return error_input(error,
                           "a prediction keeps the format of %s; give -o a name that ends with %s",
                           input, prediction->lacking_ending);
    if (file_exists(output))
        return error_input(error, "%s exists; remove it, or give -o another name or a folder",
                           output);
    return 0;
}

static int list_rasters(struct prediction *prediction, const struct file_loader_request *input,
                        struct sliding_job *job, struct error *error)
{
    static const struct source_type type = {.name = "read whole", .feature = FEATURE_CHANNELS};
    const struct sample_shape *shape = data_sample_shape(prediction->data);
    const enum source_choice first = input->options.channels_first;
    struct raster_folder *rasters = &prediction->rasters;
    struct raster raster;

    prediction->hint = (struct raster_hint){sample_spatial_rank(shape), sample_channels(shape),
                                            first == CHOICE_OPEN  ? RASTER_CHANNELS_OPEN
                                            : first == CHOICE_YES ? RASTER_CHANNELS_FIRST
                                                                  : RASTER_CHANNELS_LAST};
    if (source_check_options(&type, input->path, &input->options, error) < 0)
        return -1;
    if (file_is_folder(input->path)) {
        if (raster_folder_list(rasters, input->path, error) < 0 ||
            raster_folder_join_channels(rasters, sample_channels(shape), error) < 0)
            return -1;
    } else {
        prediction->root = path_folder(input->path);
        *rasters = (struct raster_folder){prediction->root.text, .files_each = 1};
        if (names_add(&rasters->names, path_name(input->path), error) < 0 ||
            names_add(&rasters->files, path_name(input->path), error) < 0)
            return -1;
    }
    if (raster_folder_describe(rasters, 0, &prediction->hint, &raster, error) < 0)
        return -1;

    job->samples = (int64_t)rasters->names.count;
    memcpy(job->first_sides, raster.sides, sizeof raster.sides);
    prediction->lacking_ending =
        raster_lacking_ending(raster.geometry, prediction->output, shape->target == TARGET_CLASS);
    raster_clear(&raster);
    return prediction->cluster->rank == 0
               ? raster_scale_check_folder(prediction->data, rasters, &prediction->hint,
                                           input->path, error)
               : 0;
}

static int open_set(struct prediction *prediction, struct sliding_job *job, struct error *error)
{
    const struct sample_range all = {prediction->data, PREDICTED_SET, 0,
                                     data_samples(prediction->data, PREDICTED_SET)};

    job->samples = all.count;
    volume_sides(all.data, all.set, 0, job->first_sides);
    if (volume_begin_set(prediction->data, all.set, error) < 0)
        return -1;
    if (prediction->to_folder && volume_storage(all.data, all.set).is_packed)
        return 0;

    prediction->hdf5 =
        dense_output_create(prediction->output, prediction->to_folder, &prediction->label_names,
                            &all, prediction->cluster, error);
    return prediction->hdf5 ? 0 : -1;
}

static int load(void *context, int64_t sample, struct volume *volume, struct error *error)
{
    const struct prediction *prediction = context;
    const struct raster_folder *rasters = &prediction->rasters;
    struct raster raster;
    struct path path;

    if (!prediction->has_rasters) {
        if (volume_read(volume, prediction->data, PREDICTED_SET, sample, false, error) < 0)
            return -1;
        return prediction->hdf5
                   ? 0
                   : volume_read_geometry(volume, prediction->data, PREDICTED_SET, sample, error);
    }

    if (path_format(&path, error, "%s/%s", rasters->root, rasters->names.items[sample]) < 0 ||
        raster_folder_read(rasters, (size_t)sample, &prediction->hint, &raster, error) < 0)
        return -1;

    const int result = volume_from_raster(volume, prediction->data, &raster, path.text, error);
    raster_clear(&raster);
    return result;
}

static int write_raster(const struct prediction *prediction, const char *name,
                        const struct volume *volume, const float *values, struct error *error)
{
    struct path path;

    /* A shard may come from anywhere. */
    if (name[0] == '/' || text_starts_with(name, "../") || strstr(name, "/../"))
        return error_input(error, "the sample %s would be written outside %s; pack it again", name,
                           prediction->output);
    if (path_format(&path, error, "%s%s%s", prediction->output, prediction->to_folder ? "/" : "",
                    prediction->to_folder ? name : "") < 0)
        return -1;
    if (prediction->label_names.target == TARGET_CLASS)
        return raster_write_labels(volume->geometry, path.text, (const int32_t *)values, NULL,
                                   error);
    return raster_write_floats(volume->geometry, path.text, values, prediction->label_names.outputs,
                               NULL, error);
}

static int take(void *context, int64_t sample, struct volume *volume, float *outputs,
                struct error *error)
{
    struct prediction *prediction = context;
    const struct label_names *label_names = &prediction->label_names;
    const int64_t places = sides_places(volume->sides);
    const int64_t count = places * (label_names->target == TARGET_CLASS ? 1 : label_names->outputs);
    char *name = prediction->has_rasters
                     ? text_format(error, "%s", prediction->rasters.names.items[sample])
                     : data_sample_name(prediction->data, PREDICTED_SET, sample, error);

    if (!name)
        return -1;
    if (!label_names_read_places(label_names, outputs, places) &&
        ++prediction->counts[1] <= PREDICT_MAX_NAMED_FAULTS)
        log_warning("some of the model's outputs for %s are not finite; look for extreme values in "
                    "its input",
                    name);

    const int result =
        prediction->hdf5 ? dense_output_add(prediction->hdf5, sample, outputs, (size_t)count, error)
                         : write_raster(prediction, name, volume, outputs, error);
    free(name);
    prediction->counts[0]++;
    predict_note_progress(&prediction->noted_at, sample + 1, prediction->total);
    return result;
}

static int end_round(void *context, struct error *error)
{
    const struct prediction *prediction = context;

    return prediction->hdf5 ? dense_output_gather(prediction->hdf5, error) : 0;
}

/* Collective, with one outcome. */
static int prepare(struct prediction *prediction, const struct file_loader_request *input,
                   struct sliding_job *job, struct error *error)
{
    const struct cluster *cluster = prediction->cluster;
    const char *output = prediction->output;
    int result = label_names_open(&prediction->label_names, prediction->data, error);

    prediction->to_folder =
        cluster_any(cluster, text_ends_with(output, "/") || file_is_folder(output) ||
                                 !strchr(path_name(output), '.'));
    if (result == 0)
        result =
            input ? list_rasters(prediction, input, job, error) : open_set(prediction, job, error);
    if (result == 0 && cluster->rank == 0)
        result = check_output(
            prediction, input ? input->path : data_set_origin(prediction->data, PREDICTED_SET),
            error);
    if (cluster_agree(cluster, result, error) < 0)
        return -1;

    prediction->total = job->samples;
    return predict_check_agreement(cluster, job->samples, error);
}

int predict_dense(struct engine *engine, const struct file_loader_request *input,
                  const char *output, struct prediction_counts *counts, struct error *error)
{
    struct prediction prediction = {engine->resolved->data, engine->backend->options.cluster,
                                    output, .noted_at = clock_seconds(),
                                    .has_rasters = input != NULL};
    struct sliding_job job = {
        .context = &prediction, .load = load, .take = take, .end_round = end_round};
    unsigned signals = 0;
    int result = prepare(&prediction, input, &job, error);

    if (result == 0)
        result = sliding_run(engine, &job, 0, &signals, error);
    if (result == 0)
        result = forward_interrupted(signals, error);
    if (result > 0)
        cluster_sum_counts(prediction.cluster, prediction.counts, COUNT_OF(prediction.counts));

    struct error ignored;
    if (prediction.has_begun_folder && output_folder_end(output, result < 0 ? &ignored : error) < 0)
        result = -1;

    *counts =
        (struct prediction_counts){(int64_t)prediction.counts[0], (int64_t)prediction.counts[1]};
    dense_output_destroy(prediction.hdf5);
    raster_folder_clear(&prediction.rasters);
    label_names_release(&prediction.label_names);
    return MIN_OF(result, 0);
}
