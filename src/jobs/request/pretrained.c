#include "jobs/request/pretrained.h"

#include "config/flat.h"
#include "store/run/folder.h"
#include "store/weights/model_folder.h"
#include "store/weights/transformers.h"

#include <stdlib.h>
#include <string.h>

#define WEIGHTS "model.weights"

bool pretrained_names_model(const struct config *config)
{
    return config_has(config, WEIGHTS) && !config_has(config, "model.name") &&
           !config_has(config, "model.layers") && !config_has(config, "model.file");
}

/* Each of these leaves `*keys` NULL if the weights are of another kind. */
static void read_run(json_t **keys, struct path *source, const char *weights)
{
    struct checkpoint_summary summary = {0};
    struct error ignored;
    struct folder folder;
    bool newer;

    if (folder_locate(&folder, weights, &ignored) < 0)
        return;

    *source = folder.path;
    if (folder_holds_run(&folder) ? !folder_peek_checkpoint(&folder, source, &summary)
                                  : !checkpoint_is_one(weights, &newer) ||
                                        checkpoint_peek(weights, &summary, &ignored) < 0)
        return;

    json_t *all = config_flat_text(weights, summary.config, &ignored);
    *keys = transformers_has_model(all) ? transformers_model_keys(all) : NULL;
    json_decref(all);
    free(summary.config);
}

static int read_folder(json_t **keys, struct path *source, const char *weights, struct error *error)
{
    struct path folder;

    if (!model_folder_of(weights, &folder))
        return 0;
    if (path_format(source, error, "%s/" MODEL_FOLDER_CONFIG, folder.text) < 0)
        return -1;
    if (!file_exists(source->text))
        return 0;

    json_t *config = json_file_read(source->text, error);
    if (config && !(*keys = transformers_read_config(config, error)))
        error_prepend(error, "%s ", source->text);
    json_decref(config);
    return *keys ? 0 : -1;
}

static int adopt(struct config *config, const char *key, const char *value, const char *source,
                 struct error *error)
{
    const char *given = config_text(config, key);
    char *end;

    if (!given) {
        if (config_set(config, key, value, error) == 0)
            return 0;
        error_prepend(error, "%s: ", source);
        return -1;
    }
    if (strcmp(given, value) == 0 || (strtod(given, &end) == strtod(value, NULL) && !*end))
        return 0;
    return error_input(error, "%s is %s, but %s has %s; remove the key, as the weights decide it",
                       key, given, source, value);
}

static int adopt_all(struct config *config, json_t *keys, const char *source, struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach(keys, key, value)
    {
        if (adopt(config, key, json_string_value(value), source, error) < 0)
            return -1;
    }
    if (config_has(config, "data.context"))
        return 0;
    return error_input(error, "it is a language model; set data.context to the number of tokens "
                              "in a window to train on");
}

static int refuse_nameless(const char *weights, struct error *error)
{
    if (!file_exists(weights))
        return error_input(error,
                           "%s does not exist; name a folder on this disk, such as the one that "
                           "'hf download' prints",
                           weights);
    return error_input(
        error, "%s does not say what model it is for, so model.name is missing; set that", weights);
}

/* Hugging Face's cache has a folder for each model, and in that, one for each of its revisions. */
static int refuse_cache(const char *weights, struct error *error)
{
    struct error ignored;
    struct path path;

    if (path_format(&path, &ignored, "%s/snapshots", weights) < 0 || !file_is_folder(path.text) ||
        path_format(&path, &ignored, "%s/blobs", weights) < 0 || !file_is_folder(path.text) ||
        path_format(&path, &ignored, "%s/refs/main", weights) < 0)
        return 0;

    char *revision = file_read(path.text, NAME_MAX, NULL, &ignored);
    error_describe(error, STINT_BAD_INPUT,
                   WEIGHTS
                   ": %s is where Hugging Face's cache keeps all revisions of a model; name "
                   "one, as %s/snapshots/%s",
                   weights, weights, revision ? revision : "HASH");
    free(revision);
    return -1;
}

int pretrained_complete(struct config *config, struct error *error)
{
    const char *weights = config_text(config, WEIGHTS);
    const bool names_model = pretrained_names_model(config);
    json_t *keys = NULL;
    struct path source;
    int result = 0;

    if (!weights || config_has(config, "model.file") || config_has(config, "model.layers") ||
        !(names_model || config_has(config, "data.context")))
        return 0;

    if (refuse_cache(weights, error) < 0)
        return -1;

    read_run(&keys, &source, weights);
    if (!keys)
        result = read_folder(&keys, &source, weights, error);
    if (keys)
        result = adopt_all(config, keys, source.text, error);
    else if (result == 0 ? names_model : !config_has(config, "data.context"))
        result = refuse_nameless(weights, error);

    if (result < 0)
        error_prepend(error, WEIGHTS ": ");
    json_decref(keys);
    return result;
}
