#include "jobs/weights/language.h"

#include "base/log.h"
#include "config/flat.h"
#include "data/tokens/unit.h"
#include "store/weights/companions.h"
#include "store/weights/model_folder.h"
#include "store/weights/tokenizer.h"
#include "store/weights/transformers.h"

#include <stdlib.h>
#include <string.h>

static enum token_unit unit_of(const struct state_dict *dict)
{
    enum token_unit unit = TOKENS_IDS;

    token_unit_from_name(state_dict_text(dict, "tokens"), &unit);
    return unit;
}

int language_check_meaning(enum token_unit unit, const char *characters, const char *source,
                           const struct data *data, struct error *error)
{
    const enum token_unit ours = data_stored(data)->unit;
    const char *origin = data_set_origin(data, DATA_TRAIN);

    if (ours == TOKENS_IDS)
        return 0;
    if (unit == TOKENS_IDS) {
        log_warning("%s holds %s, which are probably not the tokens that %s has learnt; tokenize "
                    "the text with that model's own tokenizer",
                    origin, token_unit_names[ours], source);
        return 0;
    }
    if (unit != ours)
        return error_input(error, "%s has learnt %s, but %s holds %s; pack it with --tokens %s",
                           source, token_unit_names[unit], origin, token_unit_names[ours],
                           token_unit_names[unit]);
    if (characters && ours == TOKENS_CHARACTERS && strcmp(characters, data_characters(data)) != 0)
        return error_input(error,
                           "%s numbers its characters otherwise than %s; pack the text with "
                           "--classes-from and the folder that those weights were trained on",
                           origin, source);
    return 0;
}

int language_prepare(struct state_dict *dict, const char *source, const struct resolved_run *run,
                     struct error *error)
{
    if (!run->data || !sample_has_tokens(data_sample_shape(run->data)))
        return 0;
    if (language_check_meaning(unit_of(dict), state_dict_text(dict, "characters"), source,
                               run->data, error) < 0)
        return -1;
    if (run->import)
        return 0;

    if (transformers_tidy(dict, strcmp(config_text(run->config, "model.name"), "llama") == 0,
                          config_flag(run->config, "model.tie_embeddings"), error) == 0)
        return 0;
    error_prepend(error, "%s: ", source);
    return -1;
}

/* Where the run of that folder or checkpoint keeps them. False if it is no run's. */
static bool find_kept(const char *path, struct path *kept)
{
    struct error ignored;
    struct folder folder;
    struct path place;

    if (!realpath(path, place.text))
        return false;
    for (int up = file_is_folder(path) ? 0 : 2; up >= 0; up--, place = path_folder(place.text)) {
        if (folder_locate(&folder, place.text, &ignored) == 0 && folder_holds_run(&folder)) {
            *kept = folder_file(&folder, FOLDER_TOKENIZER);
            return true;
        }
    }
    return false;
}

/* An export may lie in the folder of some run. */
static bool find_source(const char *weights, struct path *source)
{
    if (file_is_folder(weights))
        return find_kept(weights, source) || model_folder_of(weights, source);
    return model_folder_of(weights, source) || find_kept(weights, source);
}

int language_keep_files(const struct folder *folder, const struct resolved_run *run,
                        const char *parent, struct error *error)
{
    const char *weights = config_text(run->config, "model.weights");
    const struct path kept = folder_file(folder, FOLDER_TOKENIZER);
    struct path source;

    if (!config_has(run->config, "data.context"))
        return 0;

    const bool has_source =
        (parent && find_kept(parent, &source)) || (weights && find_source(weights, &source));
    json_t *files = companions_read(has_source ? source.text : NULL, true, error);

    /* A run that starts over may have begun with other weights. */
    json_t *stale = files ? companions_read(kept.text, true, error) : NULL;
    const char *name;
    json_t *bytes;

    json_object_foreach(files, name, bytes)
    {
        json_object_del(stale, name);
    }

    const bool is_kept = stale && companions_remove(kept.text, stale, error) == 0 &&
                         companions_write(kept.text, files, error) == 0;
    json_decref(stale);
    json_decref(files);
    return is_kept ? 0 : -1;
}

bool language_is_in(const struct state_dict *dict)
{
    return state_dict_text(dict, "tokens") != NULL;
}

static bool holds(const char *folder, const char *name, struct path *path)
{
    struct error ignored;

    return folder && path_format(path, &ignored, "%s/%s", folder, name) == 0 &&
           file_exists(path->text);
}

static int refuse_replacing(const char *folder, const char *name, struct error *error)
{
    return error_input(
        error, "%s has a %s, which stint export did not write; give the export a new folder",
        folder, name);
}

static int check_replaceable(const char *path, struct error *error)
{
    return extract_wrote(path) ? 0
                               : refuse_replacing(path_folder(path).text, path_name(path), error);
}

/* The companions of an export. */
struct replacement {
    json_t *brought;
    json_t *present;
    json_t *stale; /* those present that an earlier export brought, and nobody has changed */
};

/* Any other companion is the user's. It stays, beside an export that has no other of its name, or
 * in a folder without an export, beside one that brings none. */
static int check_companions(const char *folder, bool has_export, const struct replacement *files,
                            struct error *error)
{
    const char *name;
    json_t *bytes;

    json_object_foreach(files->present, name, bytes)
    {
        const json_t *brought = json_object_get(files->brought, name);

        if (!json_object_get(files->stale, name) && !json_equal(brought, bytes) &&
            (has_export ? brought != NULL : json_object_size(files->brought) > 0))
            return refuse_replacing(folder, name, error);
    }
    return 0;
}

static int check_folder(const char *folder, struct replacement *files, struct error *error)
{
    struct path path;

    if (file_exists(folder) && !file_is_folder(folder))
        return error_input(error, "%s is a file; name a folder, or a .safetensors file", folder);

    const int earlier = model_folder_each_file(folder, check_replaceable, error);
    if (earlier < 0)
        return -1;
    if (earlier == 0 && holds(folder, MODEL_FOLDER_INDEX, &path))
        return refuse_replacing(folder, MODEL_FOLDER_INDEX, error);
    if (earlier == 0 && holds(folder, MODEL_FOLDER_CONFIG, &path))
        return refuse_replacing(folder, MODEL_FOLDER_CONFIG, error);

    if (!(files->present = companions_read(folder, false, error)) ||
        !(files->stale = companions_recorded(folder, files->present, error)))
        return -1;
    return check_companions(folder, earlier > 0, files, error);
}

/* The weights come before the other files, since they mark the folder as an export. It loads only
 * once config.json is there too, and so never as a mix of two. */
static int write_folder(const struct state_dict *dict, const json_t *keys, const char *source,
                        const struct replacement *files, const char *folder, double shard_bytes,
                        struct error *error)
{
    struct path path;
    json_t *config = holds(source, MODEL_FOLDER_CONFIG, &path) ? json_file_read(path.text, error)
                                                               : json_object();

    if (!config)
        return -1;
    if (unit_of(dict) != TOKENS_IDS || json_object_size(config) == 0)
        transformers_forget_tokens(config);
    transformers_write_config(config, keys);

    const bool is_written = path_format(&path, error, "%s/" MODEL_FOLDER_CONFIG, folder) == 0 &&
                            file_make_folder(folder, error) == 0 &&
                            file_remove(path.text, error) == 0 &&
                            companions_remove(folder, files->stale, error) == 0 &&
                            model_folder_write(dict, folder, shard_bytes, error) == 0 &&
                            companions_record(folder, files->brought, error) == 0 &&
                            companions_write(folder, files->brought, error) == 0 &&
                            json_file_write(path.text, config, error) == 0;
    json_decref(config);
    if (is_written && !holds(folder, "tokenizer_config.json", &path) &&
        !holds(folder, "tokenizer.json", &path))
        log_note("the run has no tokenizer; add yours with tokenizer.save_pretrained('%s')",
                 folder);
    return is_written ? 0 : -1;
}

int language_export(const struct state_dict *dict, const char *checkpoint, const char *folder,
                    double shard_bytes, struct error *error)
{
    json_t *keys = config_flat_text(checkpoint, state_dict_text(dict, "config"), error);
    struct path kept;
    const char *source = find_kept(checkpoint, &kept) && file_exists(kept.text) ? kept.text : NULL;
    struct replacement files = {0};
    int result = keys ? 0 : -1;

    if (keys && !transformers_has_model(keys))
        result = error_input(error,
                             "%s is of an imported model, whose config.json stint does not know; "
                             "export it as a .safetensors file, and load that into your model",
                             checkpoint);
    if (result == 0) {
        files.brought = unit_of(dict) == TOKENS_IDS
                            ? companions_read(source, false, error)
                            : tokenizer_files(state_dict_text(dict, "characters"), error);
        result = files.brought ? check_folder(folder, &files, error) : -1;
    }
    if (result == 0)
        result = write_folder(dict, keys, source, &files, folder, shard_bytes, error);
    json_decref(files.stale);
    json_decref(files.present);
    json_decref(files.brought);
    json_decref(keys);
    return result;
}
