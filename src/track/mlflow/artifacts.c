/* Files and pictures. A tag notes the version of each that the server has. The job's script is
 * never among them, since nothing can tell what in a script is secret. */
#include "track/mlflow/mlflow.h"

#include "base/log.h"
#include "base/text.h"
#include "store/checkpoint/stored.h"
#include "store/weights/extract.h"
#include "track/grid.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define SCHEME "mlflow-artifacts:/"

/* The run's folder in the server's store of artifacts, or NULL if it has them elsewhere. */
static const char *remote_folder(const struct mlflow *mlflow)
{
    const char *uri = mlflow_text(mlflow->info, "artifact_uri");

    if (!text_starts_with(uri, SCHEME))
        return NULL;

    /* A host, if one is named, is the server under the name that it knows itself by. */
    uri += strlen(SCHEME);
    if (uri[0] == '/')
        uri += 1 + strcspn(uri + 1, "/");
    return uri + strspn(uri, "/");
}

static struct path version_tag(const char *name)
{
    struct path tag;

    snprintf(tag.text, sizeof tag.text, "stint.sent.%.200s", name);
    points_clean_key(tag.text);
    return tag;
}

static bool server_has(const struct mlflow *mlflow, const char *name, const char *version)
{
    return strcmp(mlflow_text(mlflow->tags, version_tag(name).text), version) == 0;
}

static int put(struct mlflow *mlflow, const char *name, const char *ending, const void *bytes,
               size_t size, struct error *error)
{
    struct path path;

    if (path_format(&path, error, "%s/%s%s", remote_folder(mlflow), name, ending) < 0)
        return -1;
    return mlflow_put_artifact(&mlflow->server, path.text, bytes, size, error);
}

/* Frees the bytes, which are NULL if reading them failed. */
static int send_bytes(struct mlflow *mlflow, const char *name, char *bytes, size_t size,
                      struct error *error)
{
    struct phrase version;
    int result = 0;

    if (!bytes)
        return -1;

    snprintf(version.text, sizeof version.text, "%016" PRIx64, XXH3_64bits(bytes, size));
    if (!server_has(mlflow, name, version.text))
        result = put(mlflow, name, "", bytes, size, error) < 0
                     ? -1
                     : mlflow_set_tag(mlflow, version_tag(name).text, version.text, error);
    free(bytes);
    return result;
}

static int send_file(struct mlflow *mlflow, const char *name, const char *path, struct error *error)
{
    size_t size = 0;
    char *bytes = file_read(path, SIZE_MAX, &size, error);

    return send_bytes(mlflow, name, bytes, size, error);
}

static int send_summary(struct mlflow *mlflow, struct error *error)
{
    const struct path path = folder_file(mlflow->run->folder, FOLDER_SUMMARY);

    return file_exists(path.text) ? send_file(mlflow, FOLDER_SUMMARY, path.text, error) : 0;
}

static int send_config(struct mlflow *mlflow, struct error *error)
{
    char *text = tracked_config(mlflow->run, error);

    return send_bytes(mlflow, FOLDER_CONFIG, text, text ? strlen(text) : 0, error);
}

static int send_sheet(struct mlflow *mlflow, const struct sample_sheet *sheet, int64_t step,
                      struct error *error)
{
    struct phrase version;
    char name[POINT_KEY_BYTES];
    struct grid grid;
    int result = -1;

    snprintf(version.text, sizeof version.text, "step %" PRId64, step);
    snprintf(name, sizeof name, "samples/%s", sheet->name);
    if (server_has(mlflow, name, version.text))
        return 0;

    if (grid_draw(&grid, sheet, step, error) == 0 &&
        (!grid.png || put(mlflow, name, ".png", grid.png, grid.png_size, error) == 0) &&
        put(mlflow, name, ".txt", grid.label_names, strlen(grid.label_names), error) == 0)
        result = mlflow_set_tag(mlflow, version_tag(name).text, version.text, error);
    grid_clear(&grid);
    return result;
}

static int send_samples(struct mlflow *mlflow, struct error *error)
{
    struct samples samples = {0};
    int result =
        samples_read(&samples, folder_file(mlflow->run->folder, FOLDER_SAMPLES).text, error);

    for (size_t i = 0; result == 0 && i < samples.count; i++)
        result = send_sheet(mlflow, &samples.sheets[i], samples.step, error);
    samples_clear(&samples);
    return result;
}

/* Weights that are lost stay so however often they are tried, and must not hold up the rest. */
static int do_without(const char *name, const struct error *error)
{
    if (error->status != STINT_BAD_INPUT)
        return -1;
    log_warning("MLflow gets no %s: %s", name, error->message);
    return 0;
}

/* An index is of no use without its parts. */
static int send_checkpoint(struct mlflow *mlflow, const char *name, const char *path,
                           const struct checkpoint_summary *summary, struct error *error)
{
    if (summary->version != CHECKPOINT_VERSION_IN_PARTS)
        return send_file(mlflow, name, path, error);
    log_note("MLflow gets no %s, since it is in parts; log the file that stint export writes",
             name);
    return 0;
}

/* The weights that `stint predict` would take, for the run or for a task. */
static int send_best(struct mlflow *mlflow, const char *task, struct error *error)
{
    const struct extract_options options = {mlflow->run->folder->path.text, EXTRACT_BEST,
                                            .task = task};
    const struct phrase name = folder_best_name(task);
    struct checkpoint_summary summary = {0};
    struct path path;
    const int found = extract_find(&options, &path, NULL, &summary, error);

    free(summary.config);
    return found < 0 ? do_without(name.text, error)
                     : send_checkpoint(mlflow, name.text, path.text, &summary, error);
}

/* Only a whole checkpoint can say which are the best. A run without validation has no best weights
 * but its last. */
static int send_weights(struct mlflow *mlflow, struct error *error)
{
    const struct tracked_run *run = mlflow->run;
    const struct folder unclaimed = {.path = run->folder->path};
    json_t *by_task = json_object_get(run->status, "best_by_task");
    struct checkpoint_summary newest = {0};
    struct path path;
    const int found = folder_find_checkpoint(&unclaimed, &path, &newest, error);

    free(newest.config);
    if (found <= 0)
        return found < 0 ? do_without("weights", error) : 0;

    for (void *task = json_object_iter(by_task); task;
         task = json_object_iter_next(by_task, task)) {
        if (send_best(mlflow, json_object_iter_key(task), error) < 0)
            return -1;
    }
    if (best_exists(&newest.header.best))
        return send_best(mlflow, NULL, error);
    if (json_object_size(by_task) > 0 || run->state != RUN_FINISHED)
        return 0;

    path = folder_file(run->folder, FOLDER_LAST);
    newest.config = NULL;
    const int whole = checkpoint_describe(path.text, &newest, error);
    free(newest.config);
    return whole < 0 ? do_without(FOLDER_LAST, error)
                     : send_checkpoint(mlflow, FOLDER_LAST, path.text, &newest, error);
}

int mlflow_send_artifacts(struct mlflow *mlflow, struct error *error)
{
    const struct tracked_run *run = mlflow->run;

    if (!remote_folder(mlflow)) {
        if (!mlflow->has_warned)
            log_warning("MLflow at %s does not take this experiment's artifacts itself, so it gets "
                        "no files; make an experiment on a server that has --serve-artifacts",
                        mlflow->server.uri);
        mlflow->has_warned = true;
        return 0;
    }

    if (send_config(mlflow, error) < 0 || send_summary(mlflow, error) < 0 ||
        send_samples(mlflow, error) < 0)
        return -1;
    if (run->state == RUN_RUNNING || run->in_haste)
        return 0;
    if (!run->has_secrets)
        return send_weights(mlflow, error);

    log_note("MLflow gets no weights, since a checkpoint holds the text options of the run's data "
             "source, which may be secret");
    return 0;
}
