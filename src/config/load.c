/* Puts a config together from a file and the command line, and checks it as a whole. */
#include "config/reader.h"

#include "base/file.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

struct override {
    char name[256];
    const char *value;
    char origin[256];
};

static int split_override(struct override *override, const char *argument, struct error *error)
{
    /* Hydra wants a plus before a key that the file does not have. */
    const char *name = argument + strspn(argument, "+");
    const char *equals = strchr(name, '=');

    if (!equals || equals == name)
        return error_input(error,
                           "argument '%.128s': expected key=value without spaces, such as "
                           "optimizer.lr=0.1",
                           argument);

    snprintf(override->name, sizeof override->name, "%.*s", (int)(equals - name), name);
    snprintf(override->origin, sizeof override->origin, "argument '%.200s'", argument);
    override->value = equals + 1;
    return 0;
}

static bool is_yaml(const char *value)
{
    return value[0] != '\0' && strchr("{\"'", value[0]);
}

static bool names_group(const struct config *config, const struct override *override)
{
    return config_is_section(config, override->name) && !is_yaml(override->value) &&
           strcmp(override->value, "null") != 0;
}

static int set_key(struct config *config, const struct override *override, struct error *error)
{
    struct config_entry *entry = config_find(config, override->name);

    if (!entry && !config_is_section(config, override->name))
        return config_refuse_unknown(config, override->name, override->origin, error);
    if (strcmp(override->value, "null") == 0)
        return config_reset(config, override->name, error);
    if (is_yaml(override->value) || (entry && entry->key->type == CONFIG_ITEMS))
        return config_read_text(config, override->name, override->value, override->origin, error);
    return config_assign(entry, override->value, override->origin, error);
}

/* Groups go first, so that a key=value wins over a group wherever it stands. */
static int apply_overrides(struct config *config, const char *folder, int count,
                           char *const *arguments, struct error *error)
{
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < count; i++) {
            struct override override;
            int result = split_override(&override, arguments[i], error);

            if (result == 0 && pass == 0 && names_group(config, &override))
                result = config_read_group(config, folder, override.name, override.value,
                                           override.origin, error);
            if (result == 0 && pass == 1 && !names_group(config, &override))
                result = set_key(config, &override, error);
            if (result < 0)
                return -1;
        }
    }
    return 0;
}

static int check_whole(const struct config *config, const char *path, struct error *error)
{
    for (size_t i = 0; i < config->count; i++) {
        const struct config_entry *entry = &config->entries[i];
        const struct config_key *key = entry->key;
        const bool replaced = key->instead && config_has(config, key->instead);

        if (replaced && entry->value.text)
            return error_input(error, "%s: %s and %s are both set; remove one, or pass %s=null",
                               entry->origin, key->name, key->instead, key->name);
        if ((key->traits & CONFIG_REQUIRED) && !entry->value.text && !replaced)
            return error_input(error, "%s: %s is missing; set it there, or pass %s=...", path,
                               key->name, key->name);
        if (entry->origin && !config_applies(config, key) && !config_holds_default(entry, error))
            return error_input(error,
                               "%s: %s has an effect only with %s; remove it, or pass %s=null",
                               entry->origin, key->name, key->only_with, key->name);
    }
    return 0;
}

struct config *config_load(config_schema schema, const char *path, int override_count,
                           char *const *overrides, struct error *error)
{
    struct config *config = config_create(schema, error);

    if (!config || config_read_file(config, path, error) < 0 ||
        apply_overrides(config, path_folder(path).text, override_count, overrides, error) < 0 ||
        check_whole(config, path, error) < 0) {
        config_destroy(config);
        return NULL;
    }
    return config;
}

struct config *config_parse(config_schema schema, const char *name, const char *yaml,
                            struct error *error)
{
    struct config *config = config_create(schema, error);

    if (!config || config_read_text(config, "", yaml, name, error) < 0) {
        config_destroy(config);
        return NULL;
    }
    return config;
}
