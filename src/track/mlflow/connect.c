/* Finds the one run on the server that stands for ours. It carries our id as a tag, since an answer
 * that names a new run may get lost. */
#include "track/mlflow/mlflow.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ABSENT "RESOURCE_DOES_NOT_EXIST"

struct identifier {
    char text[128];
};

static const char *info_of(const json_t *run, const char *name)
{
    return mlflow_text(json_object_get(run, "info"), name);
}

static json_t *data_of(const json_t *run, const char *name)
{
    return json_object_get(json_object_get(run, "data"), name);
}

static bool was_refused(const struct mlflow *mlflow, const char *code)
{
    return strcmp(mlflow->server.refusal, code) == 0;
}

/* Leaves NULL in `run` if the note names none, or one that is gone. */
static int get_noted_run(struct mlflow *mlflow, json_t **run, struct error *error)
{
    const char *id = mlflow_text(mlflow->note, "run_id");

    if (!id[0])
        return 0;

    json_t *answer = mlflow_get(&mlflow->server, "runs/get", "run_id", id, error);
    if (!answer)
        return was_refused(mlflow, ABSENT) ? 0 : -1;

    if (strcmp(info_of(json_object_get(answer, "run"), "lifecycle_stage"), "active") == 0)
        *run = json_incref(json_object_get(answer, "run"));
    json_decref(answer);
    return 0;
}

static json_t *get_experiment(struct mlflow *mlflow, const char *name, struct error *error)
{
    return mlflow_get(&mlflow->server, "experiments/get-by-name", "experiment_name", name, error);
}

/* The jobs of an array all try to make it at once. */
static int find_experiment(struct mlflow *mlflow, struct identifier *id, struct error *error)
{
    const char *name = mlflow_text(mlflow->note, "experiment");

    snprintf(id->text, sizeof id->text, "%s", mlflow_text(mlflow->note, "experiment_id"));
    if (id->text[0])
        return 0;

    json_t *answer = get_experiment(mlflow, name, error);
    if (!answer && was_refused(mlflow, ABSENT) &&
        (mlflow_tell(&mlflow->server, "experiments/create", json_pack("{s:s}", "name", name),
                     error) == 0 ||
         was_refused(mlflow, "RESOURCE_ALREADY_EXISTS")))
        answer = get_experiment(mlflow, name, error);
    if (!answer)
        return -1;

    snprintf(id->text, sizeof id->text, "%s",
             mlflow_text(json_object_get(answer, "experiment"), "experiment_id"));
    json_decref(answer);
    return 0;
}

static int create_run(struct mlflow *mlflow, const char *experiment, struct error *error)
{
    const struct tracked_run *run = mlflow->run;
    json_t *name = json_string(path_name(run->place.text));

    return mlflow_tell(&mlflow->server, "runs/create",
                       json_pack("{s:s, s:o*, s:I, s:[{s:s, s:s}]}", "experiment_id", experiment,
                                 "run_name", name, "start_time",
                                 (json_int_t)(tracked_start_date(run) * 1000), "tags", "key",
                                 MLFLOW_ID_TAG, "value", mlflow_text(mlflow->note, "id")),
                       error);
}

static bool is_empty(const json_t *run)
{
    return json_array_size(data_of(run, "params")) + json_array_size(data_of(run, "metrics")) == 0;
}

/* All senders prefer the same. */
static bool is_preferred(const json_t *run, const json_t *other)
{
    if (!other || is_empty(run) != is_empty(other))
        return !other || is_empty(other);
    return strcmp(info_of(run, "run_id"), info_of(other, "run_id")) < 0;
}

/* Chooses among the runs with our tag, unless `chosen` has one. Any others that are empty came of a
 * request that was given up but carried out late, and are deleted. */
static int search(struct mlflow *mlflow, const char *experiment, json_t **chosen,
                  struct error *error)
{
    char filter[128];

    snprintf(filter, sizeof filter, "tags.`" MLFLOW_ID_TAG "` = '%.80s'",
             mlflow_text(mlflow->note, "id"));
    json_t *answer = mlflow_post(
        &mlflow->server, "runs/search",
        json_pack("{s:[s], s:s}", "experiment_ids", experiment, "filter", filter), error);
    const json_t *runs = json_object_get(answer, "runs");
    json_t *best = NULL;
    int result = answer ? 0 : -1;

    for (size_t i = 0; i < json_array_size(runs); i++)
        best = is_preferred(json_array_get(runs, i), best) ? json_array_get(runs, i) : best;
    if (!*chosen)
        *chosen = json_incref(best);

    for (size_t i = 0; result == 0 && i < json_array_size(runs); i++) {
        const char *id = info_of(json_array_get(runs, i), "run_id");

        if (is_empty(json_array_get(runs, i)) && strcmp(id, info_of(*chosen, "run_id")) != 0)
            result = mlflow_tell(&mlflow->server, "runs/delete", json_pack("{s:s}", "run_id", id),
                                 error);
    }
    json_decref(answer);
    return result;
}

static int find_run(struct mlflow *mlflow, json_t **run, struct error *error)
{
    struct identifier experiment;

    if (get_noted_run(mlflow, run, error) < 0)
        return -1;
    if (*run)
        return search(mlflow, info_of(*run, "experiment_id"), run, error);

    if (find_experiment(mlflow, &experiment, error) < 0 ||
        search(mlflow, experiment.text, run, error) < 0)
        return -1;
    if (!*run && (create_run(mlflow, experiment.text, error) < 0 ||
                  search(mlflow, experiment.text, run, error) < 0))
        return -1;
    return *run ? 0 : error_failure(error, "it does not list the run that it has just made");
}

/* From a list of keys and values. */
static json_t *object_of(const json_t *pairs)
{
    json_t *object = json_object();

    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);

        json_object_set_new(object, mlflow_text(pair, "key"),
                            json_string(mlflow_text(pair, "value")));
    }
    return object;
}

/* Protocol buffers' JSON may write a 64-bit integer as text, and leave a zero out. */
static int64_t step_of(const json_t *metric)
{
    int64_t step;

    return text_to_integer(mlflow_text(metric, "step"), &step)
               ? step
               : json_integer_value(json_object_get(metric, "step"));
}

static int note_run(struct mlflow *mlflow, const json_t *run, struct error *error)
{
    const char *id = info_of(run, "run_id");

    if (strcmp(id, mlflow_text(mlflow->note, "run_id")) == 0)
        return 0;

    json_object_del(mlflow->note, "batch");
    json_object_set_new(mlflow->note, "run_id", json_string(id));
    json_object_set_new(mlflow->note, "url",
                        json_sprintf("%s/#/experiments/%s/runs/%s", mlflow->server.uri,
                                     info_of(run, "experiment_id"), id));
    return mlflow_save_note(mlflow, error);
}

int mlflow_connect(struct mlflow *mlflow, struct error *error)
{
    json_t *run = NULL;
    int result = find_run(mlflow, &run, error) < 0 ? -1 : note_run(mlflow, run, error);
    const json_t *newest = data_of(run, "metrics");

    for (size_t i = 0; result == 0 && i < json_array_size(newest); i++)
        result = points_note(&mlflow->cursor, mlflow_text(json_array_get(newest, i), "key"),
                             step_of(json_array_get(newest, i)), error);

    mlflow->info = json_incref(json_object_get(run, "info"));
    mlflow->params = object_of(data_of(run, "params"));
    mlflow->tags = object_of(data_of(run, "tags"));
    json_decref(run);
    return result;
}

void mlflow_disconnect(struct mlflow *mlflow)
{
    json_decref(mlflow->info);
    json_decref(mlflow->params);
    json_decref(mlflow->tags);
    mlflow->info = mlflow->params = mlflow->tags = NULL;
    points_clear(&mlflow->cursor);
    json_array_clear(mlflow->batch);
}
