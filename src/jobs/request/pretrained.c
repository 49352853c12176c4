#include "jobs/request/pretrained.h"

#include "base/text.h"
#include "config/flat.h"
#include "model/named/vision.h"
#include "store/run/folder.h"
#include "store/weights/model_folder.h"
#include "store/weights/renaming.h"
#include "store/weights/settings.h"
#include "store/weights/transformers.h"
#include "store/weights/vision_config.h"

#include <stdlib.h>
#include <string.h>

#define WEIGHTS "model.weights"
#define NAME "model.name"
#define EPSILON "model.norm_epsilon"

bool pretrained_names_model(const struct config *config)
{
    return config_has(config, WEIGHTS) && !config_has(config, NAME) &&
           !config_has(config, "model.layers") && !config_has(config, "model.file");
}

static json_t *keys_of_run(const char *weights, const char *text)
{
    struct error ignored;
    json_t *all = config_flat_text(weights, text, &ignored);
    json_t *keys =
        transformers_has_model(all) ? transformers_model_keys(all) : vision_config_of_run(all);

    json_decref(all);
    return keys;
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

    *keys = keys_of_run(weights, summary.config);
    free(summary.config);
}

/* Its faults are for loading it to report. */
static void peek(struct state_dict *dict, const char *weights)
{
    struct error ignored;
    struct path file;

    if ((file_is_folder(weights) ? model_folder_read(dict, weights, &file, &ignored)
                                 : model_folder_read_file(dict, weights, &ignored)) < 0)
        state_dict_clear(dict);
}

static void read_export(json_t **keys, struct path *source, const char *weights)
{
    struct state_dict dict = {0};
    struct error ignored;

    peek(&dict, weights);
    if (state_dict_text(&dict, "stint_export") && state_dict_text(&dict, "config") &&
        path_format(source, &ignored, "%s", weights) == 0)
        *keys = keys_of_run(weights, state_dict_text(&dict, "config"));
    state_dict_clear(&dict);
}

/* Without their config.json, transformers' ViTs show only in their names. */
static int assume_epsilon(struct config *config, const char *weights, struct error *error)
{
    struct state_dict dict = {0};

    if (text_starts_with(config_text(config, NAME), "vit") && config_is_auto(config, EPSILON))
        peek(&dict, weights);

    const bool is_transformers = renaming_has_transformers_vit(&dict);
    state_dict_clear(&dict);
    return is_transformers ? config_set(config, EPSILON, TRANSFORMERS_VIT_EPSILON, error) : 0;
}

static json_t *keys_of_config(json_t *config, struct error *error)
{
    const char *type = settings_text(config, "model_type");

    return strcmp(type, "gpt2") == 0 || strcmp(type, "llama") == 0
               ? transformers_read_config(config, error)
               : vision_config_read(config, error);
}

static bool is_anothers(const json_t *config, const char *weights)
{
    struct state_dict dict = {0};

    if (json_object_get(config, "num_features"))
        peek(&dict, weights);

    const bool differs = dict.count > 0 && !vision_config_fits(config, &dict);
    state_dict_clear(&dict);
    return differs;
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
    int result = config ? 0 : -1;

    /* Some other program's file may have the name. */
    if ((settings_value(config, "model_type") || settings_value(config, "architecture")) &&
        !is_anothers(config, weights) && !(*keys = keys_of_config(config, error))) {
        error_prepend(error, "%s ", source->text);
        result = -1;
    }
    json_decref(config);
    return result;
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

/* The first of a preset's keys that the weights have otherwise, or NULL. */
static const char *first_difference(json_t *preset, const json_t *keys)
{
    const char *key;
    json_t *value;

    json_object_foreach(preset, key, value)
    {
        if (!json_equal(value, json_object_get(keys, key)))
            return key;
    }
    return NULL;
}

/* Puts a name such as resnet50 in place of the keys that it stands for. Returns 1 if it fits. */
static int try_preset(json_t *keys, const char *name, const char *source, struct error *error)
{
    if (strcmp(vision_family(name), settings_text(keys, NAME)) != 0)
        return 0;

    json_t *preset = vision_preset_keys(name);
    const char *differing = first_difference(preset, keys);
    const char *key;
    json_t *value;

    if (differing) {
        error_describe(error, STINT_BAD_INPUT,
                       NAME " is %s, whose %s is %s, but %s has %.80s; remove " NAME
                            ", as the weights decide it",
                       name, differing, settings_text(preset, differing), source,
                       settings_text(keys, differing));
    } else {
        json_object_foreach(preset, key, value)
        {
            json_object_del(keys, key);
        }
        json_object_set_new(keys, NAME, json_string(name));
    }
    json_decref(preset);
    return differing ? -1 : 1;
}

static int choose_name(const struct config *config, json_t *keys, const char *source,
                       struct error *error)
{
    const char *given = config_text(config, NAME);

    if (given)
        return vision_family(given) && try_preset(keys, given, source, error) < 0 ? -1 : 0;
    for (size_t i = 0; vision_preset(i); i++) {
        if (try_preset(keys, vision_preset(i), source, error) > 0)
            break;
    }
    return 0;
}

static int adopt_all(struct config *config, json_t *keys, const char *source, struct error *error)
{
    const char *key;
    json_t *value;

    if (choose_name(config, keys, source, error) < 0)
        return -1;
    json_object_foreach(keys, key, value)
    {
        if (adopt(config, key, json_string_value(value), source, error) < 0)
            return -1;
    }
    if (config_has(config, "data.context") || !transformers_has_model(keys))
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
    const char *name = config_text(config, NAME);
    const bool has_tokens = config_has(config, "data.context");
    json_t *keys = NULL;
    struct path source;
    int result = 0;

    if (!weights ||
        !(pretrained_names_model(config) || vision_family(name) || (name && has_tokens)))
        return 0;
    if (refuse_cache(weights, error) < 0)
        return -1;

    read_run(&keys, &source, weights);
    if (!keys && !has_tokens)
        read_export(&keys, &source, weights);
    if (!keys)
        result = read_folder(&keys, &source, weights, error);
    if (keys)
        result = adopt_all(config, keys, source.text, error);
    else if (result == 0)
        result = name ? assume_epsilon(config, weights, error) : refuse_nameless(weights, error);

    if (result < 0)
        error_prepend(error, WEIGHTS ": ");
    json_decref(keys);
    return result;
}
