/* Files and pictures. A tag notes the version of each that the server has. The job's script is
 * never among them, since nothing can tell what in a script is secret. */
#include "track/mlflow/mlflow.h"

#include "base/log.h"
#include "base/text.h"
#include "track/grid.h"

#include <dirent.h>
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

static int send_file(struct mlflow *mlflow, const char *name, struct error *error)
{
    const struct path path = folder_file(mlflow->run->folder, name);
    size_t size = 0;

    if (!file_exists(path.text))
        return 0;

    char *bytes = file_read(path.text, SIZE_MAX, &size, error);
    return send_bytes(mlflow, name, bytes, size, error);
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
        put(mlflow, name, ".txt", grid.legend, strlen(grid.legend), error) == 0)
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

/* The run's best checkpoint, or a task's. */
static int is_best(const struct dirent *entry)
{
    return folder_is_best_name(entry->d_name);
}

/* A run without validation has no best weights but its last. */
static int send_weights(struct mlflow *mlflow, struct error *error)
{
    const char *folder = mlflow->run->folder->path.text;
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_best, alphasort);
    int result = count < 0 ? error_failure(error, "cannot list %s: %m", folder) : 0;

    for (int i = 0; i < count; i++) {
        if (result == 0)
            result = send_file(mlflow, entries[i]->d_name, error);
        free(entries[i]);
    }
    free(entries);
    return count == 0 && mlflow->run->state == RUN_FINISHED ? send_file(mlflow, FOLDER_LAST, error)
                                                            : result;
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

    if (send_config(mlflow, error) < 0 || send_file(mlflow, FOLDER_SUMMARY, error) < 0 ||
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
