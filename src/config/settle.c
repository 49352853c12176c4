#include "config/settle.h"

#include "base/text.h"
#include "config/deferred.h"
#include "config/interpolation.h"
#include "config/reader.h"

#include <stdlib.h>

static const char *text_in(const json_t *waiting, const char *member)
{
    return json_string_value(json_object_get(waiting, member));
}

/* What the section has been given for itself since then wins. */
static int refer_key(struct config *config, const char *section, const char *source,
                     const char *key, const char *origin, struct error *error)
{
    struct config_name name;

    if (!config_is_within(key, source))
        return 0;
    snprintf(name.text, sizeof name.text, "%s%s", section, key + strlen(source));
    if (config_add_members(config, name.text, origin, error) < 0)
        return -1;

    const struct config_entry *entry = config_find(config, name.text);
    if (!entry)
        return config_refuse_unknown(config, name.text, origin, error);
    if (entry->origin || entry->key->type == CONFIG_NAMED ||
        json_object_get(config->deferred, name.text))
        return 0;
    return deferred_put(config, name.text, json_sprintf("${%s}", key), origin, error);
}

/* Turns `test: ${data.val}` into one interpolation for each key that data.val has been given. */
static int spread_section(struct config *config, const char *section, int depth,
                          struct error *error)
{
    json_t *waiting = json_incref(json_object_get(config->deferred, section));
    const char *origin = text_in(waiting, "origin");
    const char *text = text_in(waiting, "value");
    struct config_name source = {""};
    int length = 0;
    int result = 0;

    if (!waiting || !config_is_section(config, section)) {
        json_decref(waiting);
        return 0;
    }

    sscanf(text, "${ %200[A-Za-z0-9_.-] }%n", source.text, &length);
    if (length == 0 || text[length] || depth == CONFIG_MAX_DEPTH ||
        config_is_within(section, source.text) || config_is_within(source.text, section) ||
        (!config_is_section(config, source.text) && !deferred_is_variable(config, source.text)))
        result = error_input(error,
                             "%s: %s is a section, so '%.100s' must be another section with keys "
                             "of its own, by its full name, such as ${data.val}",
                             origin, section, text);
    if (result == 0)
        result = spread_section(config, source.text, depth + 1, error);

    json_t *keys = json_copy(config->deferred);
    const char *key;
    json_t *ignored;

    for (size_t i = 0; i < config->count; i++) {
        if (config->entries[i].origin && !config->entries[i].value.automatic)
            json_object_set_new(keys, config->entries[i].key->name, json_null());
    }
    json_object_del(config->deferred, section);

    bool has_keys = config_is_section(config, source.text);
    json_object_foreach(keys, key, ignored)
    {
        has_keys |= config_is_within(key, source.text);
        if (result == 0)
            result = refer_key(config, section, source.text, key, origin, error);
    }
    if (result == 0 && !has_keys)
        result = error_input(error, "%s: %s is not set; check its spelling", origin, source.text);
    json_decref(keys);
    json_decref(waiting);
    return result;
}

static int spread_sections(struct config *config, struct error *error)
{
    json_t *before = json_copy(config->deferred);
    const char *name;
    json_t *waiting;
    int result = 0;

    json_object_foreach(before, name, waiting)
    {
        if (result == 0)
            result = spread_section(config, name, 0, error);
    }
    json_decref(before);
    return result;
}

/* JSON is YAML, and is read as any other value is. */
static int settle_key(struct config *config, json_t *deferred, const char *name, json_t *used,
                      struct error *error)
{
    const char *origin = text_in(json_object_get(deferred, name), "origin");
    json_t *value = interpolation_resolve(config, deferred, name, used, error);

    if (!value) {
        error_prepend(error, "%s: %s: ", origin, name);
        return -1;
    }

    char *text = json_dumps(value, JSON_ENCODE_ANY);
    const int result = text ? config_read_text(config, name, text, origin, error)
                            : error_failure(error, "out of memory");
    free(text);
    json_decref(value);
    return result;
}

/* A file may hold variables for other configs, but an argument is meant for this one. */
static int check_used(json_t *deferred, const json_t *used, struct error *error)
{
    const char *name;
    json_t *waiting;

    json_object_foreach(deferred, name, waiting)
    {
        if (!json_object_get(used, name) &&
            text_starts_with(text_in(waiting, "origin"), "argument '"))
            return error_input(error,
                               "%s: no key uses ${%s}, so it has no effect; check its spelling",
                               text_in(waiting, "origin"), name);
    }
    return 0;
}

int config_settle(struct config *config, int result, struct error *error)
{
    json_t *deferred = config->deferred;
    json_t *used = json_object();
    const char *name;
    json_t *waiting;

    if (result == 0)
        result = spread_sections(config, error);

    config->deferred = NULL;
    json_object_foreach(deferred, name, waiting)
    {
        if (result == 0 && !config_is_within(name, DEFERRED_VARIABLES))
            result = settle_key(config, deferred, name, used, error);
    }
    if (result == 0)
        result = check_used(deferred, used, error);

    json_decref(used);
    json_decref(deferred);
    return result;
}
