#include "jobs/weights/published.h"

#include "base/memory.h"
#include "store/weights/vision_config.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static bool take(struct published *published, const json_t *object, const char *mean,
                 const char *std)
{
    if (!json_object_get(object, mean) || !json_object_get(object, std) ||
        json_is_null(json_object_get(object, mean)))
        return false;

    published->mean = json_incref(json_object_get(object, mean));
    published->std = json_incref(json_object_get(object, std));
    return true;
}

/* Metadata is text, which may hold a tuple as Python prints it. */
static json_t *parse_numbers(const char *text)
{
    const size_t length = text ? strlen(text) : 0;
    const bool is_tuple = length > 2 && text[0] == '(' && text[length - 1] == ')';
    json_t *list =
        is_tuple ? json_sprintf("[%.*s]", (int)length - 2 - (text[length - 2] == ','), text + 1)
                 : NULL;
    json_t *numbers = json_loads(list ? json_string_value(list) : text, JSON_DECODE_ANY, NULL);

    json_decref(list);
    return numbers;
}

static bool from_metadata(struct published *published, const struct state_dict *dict)
{
    static const char *const keys[][2] = {{"mean", "std"}, {"image_mean", "image_std"}};
    bool found = false;

    for (size_t i = 0; !found && i < COUNT_OF(keys); i++) {
        json_t *pair =
            json_pack("{s:o*, s:o*}", "mean", parse_numbers(state_dict_text(dict, keys[i][0])),
                      "std", parse_numbers(state_dict_text(dict, keys[i][1])));

        found = take(published, pair, "mean", "std");
        json_decref(pair);
    }
    return found;
}

static bool from_preprocessor(struct published *published, const json_t *config,
                              const struct state_dict *dict)
{
    const json_t *factor = json_object_get(config, "rescale_factor");

    (void)dict;
    if (json_is_false(json_object_get(config, "do_rescale")))
        published->byte_range = 255;
    else if (json_is_number(factor) && fabs(255 * json_number_value(factor) - 1) > 1e-4)
        published->byte_range = 255 * json_number_value(factor);

    if (!json_is_false(json_object_get(config, "do_normalize")))
        return take(published, config, "image_mean", "image_std");

    published->mean = json_integer(0);
    published->std = json_integer(1);
    return true;
}

/* Early releases of timm wrote the values at the top. */
static bool from_timm(struct published *published, const json_t *config,
                      const struct state_dict *dict)
{
    return vision_config_fits(config, dict) &&
           (take(published, json_object_get(config, "pretrained_cfg"), "mean", "std") ||
            take(published, config, "mean", "std"));
}

static int from_folder(struct published *published, const struct state_dict *dict,
                       const char *folder, struct error *error)
{
    static const struct {
        const char *name;
        bool (*read)(struct published *, const json_t *config, const struct state_dict *);
    } files[] = {{"config.json", from_timm}, {"preprocessor_config.json", from_preprocessor}};

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (path_format(&published->source, error, "%s/%s", folder, files[i].name) < 0)
            return -1;
        if (!file_exists(published->source.text))
            continue;

        json_t *config = json_file_read(published->source.text, error);
        if (!config) {
            error_append(error, "; mend it, or set data.mean and data.std");
            return -1;
        }

        const bool found = files[i].read(published, config, dict);
        json_decref(config);
        if (found)
            return 1;
    }
    return 0;
}

int published_find(struct published *published, const struct state_dict *dict, const char *path,
                   struct error *error)
{
    const struct path folder = path_folder(path);
    struct path target = {""};
    struct path linked;

    *published = (struct published){.byte_range = 1};
    if (from_metadata(published, dict))
        return path_format(&published->source, error, "%s", path) < 0 ? -1 : 1;

    /* In Hugging Face's cache each file is itself a link, so only one link is followed. */
    const int found = from_folder(published, dict, folder.text, error);
    if (found != 0 || readlink(path, target.text, sizeof target.text - 1) <= 0)
        return found;

    if (path_format(&linked, error, "%s/%s", target.text[0] == '/' ? "" : folder.text,
                    target.text) < 0)
        return -1;
    return from_folder(published, dict, path_folder(linked.text).text, error);
}
