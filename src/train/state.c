/* Moves a run's state between the engine and its checkpoints. */
#include "train/training.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Host copies, in one allocation that begins at `state`. */
static int allocate_arrays(const struct recipe *recipe, struct checkpoint_arrays *arrays,
                           struct error *error)
{
    const size_t state_count = recipe->model->state_count;
    float *floats = memory_allocate(state_count + recipe->update.kept_floats, sizeof(float), error);

    *arrays = (struct checkpoint_arrays){
        .model = recipe->model,
        .state = floats,
        .moment_names = recipe->update.moment_names,
        .moments = floats ? floats + state_count : NULL,
        .statistics = data_statistics(recipe->data),
    };
    if (floats && recipe->update.has_average)
        arrays->average = arrays->moments + recipe->update.moment_floats;
    return floats ? 0 : -1;
}

static size_t array_floats(const struct recipe *recipe)
{
    return recipe->model->state_count + recipe->update.kept_floats;
}

static int read_checkpoint(const struct training *training, const char *path,
                           const struct checkpoint_arrays *arrays, struct error *error)
{
    const struct recipe *recipe = training->engine->recipe;
    const struct cluster *cluster = training->engine->backend->options.cluster;
    const struct data_statistics *statistics = arrays->statistics;
    const size_t input_bytes = (size_t)recipe->model->form.channels * sizeof(float);
    const size_t target_bytes = (size_t)recipe->model->form.outputs * sizeof(float);

    if (cluster_agree(cluster, path ? checkpoint_read_arrays(path, arrays, error) : 0, error) < 0)
        return -1;

    cluster_broadcast(cluster, 0, arrays->state, array_floats(recipe) * sizeof(float));
    cluster_broadcast(cluster, 0, statistics->input_mean, input_bytes);
    cluster_broadcast(cluster, 0, statistics->input_deviation, input_bytes);
    cluster_broadcast(cluster, 0, statistics->target_mean, target_bytes);
    cluster_broadcast(cluster, 0, statistics->target_deviation, target_bytes);
    return 0;
}

static int begin_anew(struct training *training, const struct checkpoint_arrays *arrays,
                      struct error *error)
{
    const struct recipe *recipe = training->engine->recipe;
    const struct cluster *cluster = training->engine->backend->options.cluster;
    const size_t state_bytes = recipe->model->state_count * sizeof(float);

    training->position = position_first();
    if (precision_is_scaled(recipe->plan_options.precision))
        training->position.scaler.scale = SCALER_FIRST_SCALE;

    if (training->first_state)
        memcpy(arrays->state, training->first_state, state_bytes);
    if (cluster_any(cluster, training->first_state != NULL))
        cluster_broadcast(cluster, 0, arrays->state, state_bytes);
    else
        model_initialise(recipe->model, (uint64_t)config_integer(recipe->config, "run.seed"),
                         arrays->state);
    return data_measure(recipe->data, error);
}

/* In device memory. */
static void *optimizer_steps(const struct engine *engine)
{
    return engine->optimizer + engine->recipe->update.progress_offset +
           offsetof(struct optimizer_progress, steps);
}

static int upload(const struct training *training, const struct checkpoint_arrays *arrays,
                  struct error *error)
{
    const struct engine *engine = training->engine;
    const struct model *model = arrays->model;
    const size_t input_bytes = (size_t)model->form.channels * sizeof(float);
    const size_t state_bytes = model->state_count * sizeof(float);
    const struct update *update = &engine->recipe->update;
    struct backend *backend = engine->backend;

    memcpy(arrays->state + model->input_mean, arrays->statistics->input_mean, input_bytes);
    memcpy(arrays->state + model->input_deviation, arrays->statistics->input_deviation,
           input_bytes);

    /* The average begins as the state, and a checkpoint holds no constants for it. */
    if (arrays->average) {
        const size_t first = training->position.step == 0 ? 0 : model->running_end;

        memcpy(arrays->average + first, arrays->state + first, state_bytes - first * sizeof(float));
    }

    backend->type->copy_in(backend, LANE_MAIN, engine->optimizer, arrays->moments,
                           update->kept_floats * sizeof(float));
    backend->type->copy_in(backend, LANE_MAIN, optimizer_steps(engine),
                           &training->position.optimizer_steps, sizeof(int64_t));
    backend->type->copy_in(backend, LANE_MAIN, engine->scaler, &training->position.scaler,
                           sizeof *engine->scaler);
    return backend_upload(backend, engine->state, arrays->state, state_bytes, error);
}

/* What this stint's checkpoints will say of where their bits came from. */
static void sign(struct checkpoint_header *position, const struct engine *engine)
{
    for (int split = 0; split < SPLIT_COUNT; split++) {
        const char *fingerprint = data_fingerprint(engine->recipe->data, (enum split)split);

        if (fingerprint)
            snprintf(position->fingerprints[split], sizeof position->fingerprints[0], "%s",
                     fingerprint);
    }
    memcpy(position->processor, engine->backend->processor, sizeof position->processor);
    memcpy(position->libraries, engine->backend->libraries, sizeof position->libraries);
}

int training_load(struct training *training, const char *path, struct error *error)
{
    const struct cluster *cluster = training->engine->backend->options.cluster;
    const bool resuming = cluster_any(cluster, path != NULL);
    struct checkpoint_arrays arrays;
    int result =
        cluster_agree(cluster, allocate_arrays(training->engine->recipe, &arrays, error), error);

    cluster_broadcast(cluster, 0, &training->position, sizeof training->position);
    if (result == 0 && arrays.state) {
        result = resuming ? read_checkpoint(training, path, &arrays, error)
                          : begin_anew(training, &arrays, error);
        if (result == 0)
            result = cluster_agree(cluster, upload(training, &arrays, error), error);
    }

    training->saved_step = resuming ? training->position.step : -1;
    sign(&training->position, training->engine);
    free(training->first_state);
    training->first_state = NULL;
    free(arrays.state);
    return result;
}

static int download(struct training *training, const struct checkpoint_arrays *arrays,
                    struct error *error)
{
    const struct engine *engine = training->engine;
    const struct recipe *recipe = engine->recipe;
    struct backend *backend = engine->backend;
    bool finite = true;

    backend->type->copy_out(backend, LANE_MAIN, arrays->moments, engine->optimizer,
                            recipe->update.kept_floats * sizeof(float));
    backend->type->copy_out(backend, LANE_MAIN, &training->position.optimizer_steps,
                            optimizer_steps(engine), sizeof(int64_t));
    backend->type->copy_out(backend, LANE_MAIN, &training->position.scaler, engine->scaler,
                            sizeof *engine->scaler);
    if (backend_download(backend, arrays->state, engine->state,
                         recipe->model->state_count * sizeof(float), error) < 0)
        return -1;

    for (size_t i = 0; i < array_floats(recipe); i++)
        finite &= isfinite(arrays->state[i]) != 0;
    return finite ? 0
                  : error_set(error, STINT_DIVERGED,
                              "training diverged: the weights are not finite after step %" PRId64,
                              training->position.step);
}

/* The metrics go first: rows past a run's newest checkpoint are dropped when it resumes. */
static int write_files(struct training *training, const struct checkpoint_arrays *arrays,
                       bool as_best, struct error *error)
{
    const struct recipe *recipe = training->engine->recipe;
    const struct folder *folder = training->folder;
    const int64_t step = training->position.step;
    const struct path path =
        as_best ? folder_file(folder, FOLDER_BEST) : folder_checkpoint(folder, step);
    char *config = config_dump(recipe->config, CONFIG_BINDING, error);
    int result = -1;

    if (config)
        result = metrics_save(training->metrics, folder_file(folder, FOLDER_METRICS).text, error);
    if (result == 0)
        result = checkpoint_write(path.text, &training->position, arrays, config,
                                  data_class_names(recipe->data), error);
    if (result == 0 && !as_best)
        result = folder_adopt_checkpoint(folder, step,
                                         config_integer(recipe->config, "checkpoint.keep"), error);
    free(config);
    return result;
}

int training_save(struct training *training, bool as_best, struct error *error)
{
    const struct cluster *cluster = training->engine->backend->options.cluster;
    struct checkpoint_arrays arrays = {0};
    int result = 0;

    if (cluster->rank == 0) {
        result = allocate_arrays(training->engine->recipe, &arrays, error);
        if (result == 0)
            result = download(training, &arrays, error);
        if (result == 0)
            result = write_files(training, &arrays, as_best, error);
        free(arrays.state);
    }

    if (cluster_agree(cluster, result, error) < 0)
        return -1;
    if (!as_best)
        training->saved_step = training->position.step;
    return 0;
}

int training_try_checkpoint(const struct recipe *recipe, const char *path, struct error *error)
{
    struct checkpoint_arrays arrays;

    if (allocate_arrays(recipe, &arrays, error) < 0)
        return -1;

    const int result = checkpoint_read_arrays(path, &arrays, error);
    free(arrays.state);
    return result;
}
