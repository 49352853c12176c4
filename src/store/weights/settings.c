#include "store/weights/settings.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

const char *settings_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    return text ? text : "";
}

void settings_copy_keys(json_t *to, const json_t *from, const struct setting *settings)
{
    for (; settings->key; settings++) {
        if (json_object_get(from, settings->key))
            json_object_set(to, settings->key, json_object_get(from, settings->key));
    }
}

json_t *settings_value(const json_t *config, const char *name)
{
    json_t *value = json_object_get(config, name);

    return json_is_null(value) ? NULL : value;
}

int settings_refuse(const char *name, const json_t *value, const char *const *known,
                    struct error *error)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY);

    error_describe(error, STINT_BAD_INPUT, "has %s: %.80s, but stint's own models take only", name,
                   text ? text : "null");
    for (size_t i = 0; known[i]; i++)
        error_append(error, "%s %s", i > 0 ? " or" : "", known[i]);
    error_append(error, "; save this model with stint.save, and name that as model.file");
    free(text);
    return -1;
}

int settings_check(const json_t *config, const struct fixture *fixtures, struct error *error)
{
    for (; fixtures->name; fixtures++) {
        const json_t *value = settings_value(config, fixtures->name);
        char *text = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
        bool is_known = !text;

        for (size_t i = 0; text && fixtures->values[i]; i++)
            is_known |= strcmp(text, fixtures->values[i]) == 0;
        free(text);
        if (!is_known)
            return settings_refuse(fixtures->name, value, fixtures->values, error);
    }
    return 0;
}

void settings_set_number(json_t *keys, const char *key, double number)
{
    json_object_set_new(keys, key, json_string(text_real(number).text));
}

double settings_number(const json_t *keys, const char *key)
{
    return strtod(settings_text(keys, key), NULL);
}

static json_t *text_of(const json_t *value)
{
    char *text = json_is_string(value) ? NULL : json_dumps(value, 0);
    json_t *string = json_string(text ? text : json_string_value(value));

    free(text);
    return string;
}

/* Whether its values are no numbers or flags, as its default shows. */
static bool is_text(const struct setting *setting)
{
    json_t *fallback =
        json_loads(setting->fallback ? setting->fallback : "0", JSON_DECODE_ANY, NULL);
    const bool is_plain = json_is_number(fallback) || json_is_boolean(fallback);

    json_decref(fallback);
    return !is_plain;
}

int settings_read(json_t *keys, const json_t *config, const struct setting *settings,
                  struct error *error)
{
    for (; settings->key; settings++) {
        const char *name = settings->alias && settings_value(config, settings->alias)
                               ? settings->alias
                               : settings->name;
        const json_t *value = settings_value(config, name);

        if (json_is_number(value))
            settings_set_number(keys, settings->key, json_number_value(value));
        else if (json_is_boolean(value))
            json_object_set_new(keys, settings->key,
                                json_string(json_is_true(value) ? "true" : "false"));
        else if (value && is_text(settings))
            json_object_set_new(keys, settings->key, text_of(value));
        else if (value)
            return error_input(error, "has no number or flag as its %s; mend it", name);
        else if (settings->fallback)
            json_object_set_new(keys, settings->key, json_string(settings->fallback));
    }
    return 0;
}

int settings_refuse_quantized(const json_t *config, struct error *error)
{
    if (settings_value(config, "quantization_config"))
        return error_input(error, "has a quantization_config; use the model's weights in fp32, "
                                  "fp16 or bf16");
    return 0;
}
