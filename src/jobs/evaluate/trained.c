#include "jobs/evaluate/trained.h"

#include "base/log.h"
#include "base/text.h"
#include "cluster/signals.h"
#include "cluster/watchdog.h"
#include "jobs/request/load.h"
#include "jobs/request/request.h"
#include "store/checkpoint/data_record.h"
#include "train/checkpointing/restore.h"
#include "train/checkpointing/snapshot.h"

#include <stdlib.h>
#include <string.h>

struct loading {
    struct trained *trained;
    const struct trained_request *request;
    const struct cluster *cluster;
    struct checkpoint_target target; /* its extras describe the training set */

    /* On rank 0. */
    struct folder folder; /* its path is empty for a checkpoint by itself */
    char *plans;
};

/* After a failure there is no config. */
static void read_config(struct loading *loading, struct error *error)
{
    struct trained *trained = loading->trained;
    struct checkpoint_summary summary = {0};

    if (extract_find(&loading->request->source, &trained->origin.checkpoint, &loading->target,
                     &summary, error) == 0)
        trained->config = trained_config(loading->request, trained->origin.checkpoint.text,
                                         &summary, &loading->folder, error);
    free(summary.config);
}

int trained_refuse_task(const struct trained *trained, const char *complaint, struct error *error)
{
    const char *const *names;
    const size_t count = config_words(trained->config, "tasks", &names);

    error_describe(error, STINT_BAD_INPUT, "%s; %s", complaint,
                   count > 0 ? "its tasks are " : "it has no tasks, so leave out --task");
    for (size_t i = 0; i < count; i++)
        error_append(error, "%s%s", i > 0 ? ", " : "", names[i]);
    return -1;
}

/* Returns the task's place among the run's, or -1. */
static int derive_task(struct trained *trained, const char *task, struct error *error)
{
    const char *const *names;
    const size_t count = config_words(trained->config, "tasks", &names);

    for (size_t i = 0; i < count; i++) {
        if (strcmp(names[i], task) == 0) {
            trained->derived = config_derive(trained->config, "tasks", task, error);
            return trained->derived ? (int)i : -1;
        }
    }

    trained_refuse_task(trained, "", error);
    error_prepend(error, "the run has no task '%s'", task);
    return -1;
}

/* One window at a time, and none longer than the text will be, where the model allows that. */
static int prepare_sampling(const struct loading *loading, struct error *error)
{
    struct config *config = loading->trained->config;

    if (!config_has(config, "data.context") || config_has(config, "tasks"))
        return error_input(error, "%s is no language model, so it takes an input and no --prompt",
                           loading->request->source.path);
    if (!config_has(config, "model.name"))
        return config_set(config, "train.batch", config_text(config, "train.micro_batch"), error);

    const int64_t context = MIN_OF(config_integer(config, "data.context"),
                                   ROUND_UP(loading->request->sampled_tokens, 64));
    if (config_set(config, "data.context", text_real((double)context).text, error) < 0 ||
        config_set(config, "train.batch", "1", error) < 0)
        return -1;
    return config_set(config, "train.micro_batch", "1", error);
}

/* Collective, with one outcome. */
static int open_resolved(const struct loading *loading, struct error *error)
{
    struct trained *trained = loading->trained;
    struct config *config = trained->derived ? trained->derived : trained->config;
    const char *task = loading->request->source.task;
    const struct extra *description = extras_find(
        &loading->target.extras, extras_name("data", task, DATA_RECORD_DESCRIPTION).text);

    if (!description)
        return error_input(error, "%s does not describe its training set",
                           trained->origin.checkpoint.text);

    struct data *data = data_open_described(config, description->values, &loading->request->sets,
                                            loading->cluster, error);
    if (!data && !loading->request->sets.set && error->status == STINT_BAD_INPUT)
        error_append(error, " (--set NAME evaluates one set alone)");
    if (!data)
        return -1;
    if (loading->request->feature_layer && sample_is_dense(data_sample_shape(data))) {
        data_close(data);
        return error_input(
            error, "--features is for models that give one prediction for each sample, not one for "
                   "each place or token; use 'stint export', and a forward hook in PyTorch");
    }

    struct import *import = NULL;
    const int loaded = loading->cluster->rank == 0
                           ? import_load(&import, trained->origin.checkpoint.text, error)
                           : 0;
    if (import_share(&import, loaded, loading->cluster, error) < 0) {
        data_close(data);
        return -1;
    }

    trained->resolved =
        resolved_create_forward(config, import, task, data, loading->request->sampled_tokens > 0,
                                loading->request->feature_layer, error);
    return cluster_agree(loading->cluster,
                         trained->resolved
                             ? snapshot_get_data(&loading->target.extras, trained->resolved, error)
                             : -1,
                         error);
}

/* The run's plans have a line for each task. */
static int read_plans(struct loading *loading, int task, struct error *error)
{
    const struct path path = folder_file(&loading->folder, FOLDER_PLANS);

    if (!loading->folder.path.text[0] || !file_exists(path.text))
        return 0;

    char *lines = file_read(path.text, SIZE_MAX, NULL, error);
    char *rest = lines;
    const char *line = strsep(&rest, "\n");

    for (int i = 0; i < task; i++)
        line = strsep(&rest, "\n");
    loading->plans = line ? memmove(lines, line, strlen(line) + 1) : lines;
    return lines ? 0 : -1;
}

/* Collective, with one outcome. On the host, the weights are read into their place. */
static int fill_engine(struct loading *loading, struct error *error)
{
    const struct engine *engine = loading->trained->engine;
    struct extracted *origin = &loading->trained->origin;
    const size_t bytes = engine->state_floats * sizeof(float);
    float *copy = engine->backend->on_host ? NULL : memory_allocate(1, bytes, error);
    float *state = engine->backend->on_host ? memset(engine->state, 0, bytes) : copy;
    int result = cluster_agree(loading->cluster, state ? 0 : -1, error);

    origin->is_average = loading->request->source.weights != EXTRACT_TRAINED &&
                         config_real(engine->resolved->config, "optimizer.ema_decay") > 0;
    if (result == 0)
        result = restore_weights(engine, origin->checkpoint.text, origin->is_average, state,
                                 &origin->step, "check the keys that were changed", error);
    if (result == 0) {
        result = restore_statistics(engine, state, error);
        if (result == 0 && copy)
            result = backend_upload(engine->backend, engine->state, copy, bytes, error);
        result = cluster_agree(loading->cluster, result, error);
    }
    free(copy);
    return result;
}

/* Collective, with one outcome. */
static int start_engine(struct loading *loading, int task, struct error *error)
{
    struct trained *trained = loading->trained;
    const struct cluster *cluster = loading->cluster;
    const struct resolved_run *resolved = trained->resolved;
    const struct backend_options options = backend_options(resolved->config, cluster);
    struct layout layout;

    trained->backend = backend_create(&options, error);
    if (!trained->backend)
        return -1;
    signals_catch();

    int result = layout_fit(&layout, resolved, trained->backend, error);
    if (result == 0 && cluster->rank == 0)
        result = read_plans(loading, task, error);
    if (cluster_agree(cluster, result, error) < 0)
        return -1;

    if (cluster->size > resolved->slots)
        log_warning("%d of the %d ranks will idle; raise train.batch to give them work",
                    cluster->size - resolved->slots, cluster->size);

    layout = layout_agree(&layout, resolved, trained->backend);
    trained->engine = engine_create(resolved, &layout, trained->backend, loading->plans, error);
    return trained->engine ? fill_engine(loading, error) : -1;
}

/* Collective, with one outcome. */
static int load(struct loading *loading, struct error *error)
{
    struct trained *trained = loading->trained;
    const struct cluster *cluster = loading->cluster;
    const char *name = loading->request->source.task;

    if (cluster->rank == 0)
        read_config(loading, error);
    if (request_share_config(&trained->config, loading->request->source.path, cluster, error) < 0)
        return -1;

    watchdog_guard(cluster, trained->config);
    if (loading->request->sampled_tokens > 0 && prepare_sampling(loading, error) < 0)
        return -1;
    if (!name && config_has(trained->config, "tasks"))
        return 0;

    const int task = name ? derive_task(trained, name, error) : 0;
    if (cluster_agree(cluster, MIN_OF(task, 0), error) < 0 ||
        extras_share(&loading->target.extras, cluster, error) < 0 ||
        open_resolved(loading, error) < 0)
        return -1;
    return start_engine(loading, task, error);
}

int trained_open(struct trained *trained, const struct trained_request *request,
                 const struct cluster *cluster, struct error *error)
{
    struct loading loading = {.trained = trained, .request = request, .cluster = cluster};

    *trained = (struct trained){0};
    watchdog_guard(cluster, NULL);

    const int result = load(&loading, error);
    extras_release(&loading.target.extras);
    free(loading.plans);
    return result;
}

void trained_close(struct trained *trained)
{
    engine_destroy(trained->engine);
    backend_destroy(trained->backend);
    resolved_destroy(trained->resolved);
    config_destroy(trained->derived);
    config_destroy(trained->config);
    watchdog_rest();
}
