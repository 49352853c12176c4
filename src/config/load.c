#include "config/load.h"

#include "config/defaults.h"
#include "config/deferred.h"
#include "config/reader.h"
#include "config/settle.h"

#include "base/file.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct override {
    char name[256];
    const char *value;
    char origin[256];
    bool adds;                         /* it began with a plus */
    bool removes;                      /* or with a tilde */
    const struct group_choice *choice; /* NULL unless it names a group's file */
};

static int split_override(struct override *override, const char *argument, struct error *error)
{
    /* Hydra wants a plus before a key that the file does not have, and a tilde removes one. */
    const bool removes = argument[0] == '~';
    const char *name = argument + (removes ? 1 : strspn(argument, "+"));
    const size_t length = strcspn(name, "=");

    if (length == 0 || (!name[length] && !removes))
        return error_input(error,
                           "argument '%.128s': expected key=value without spaces, such as "
                           "optimizer.lr=0.1",
                           argument);

    snprintf(override->name, sizeof override->name, "%.*s", (int)length, name);
    snprintf(override->origin, sizeof override->origin, "argument '%.200s'", argument);
    override->value = removes ? "null" : name + length + 1;
    override->removes = removes;
    override->adds = argument[0] == '+';
    return 0;
}

static bool is_yaml(const char *value)
{
    return value[0] != '\0' && (strchr("{\"'", value[0]) || text_starts_with(value, "${"));
}

static bool names_group(const struct config *config, const struct override *override)
{
    return config_is_section(config, override->name) && !is_yaml(override->value) &&
           strcmp(override->value, "null") != 0;
}

/* A misspelt name must not make a new member. So only what one needs anyway, such as a path, does.
 */
static int add_members(struct config *config, const struct override *override, struct error *error)
{
    const int added = config_add_members(config, override->name, override->origin, error);
    const struct config_entry *entry = config_find(config, override->name);
    const bool is_whole = !entry && override->value[0] == '{';

    if (added <= 0 || override->adds || is_whole ||
        (entry && (entry->key->traits & (CONFIG_REQUIRED | CONFIG_SINGLE))))
        return MIN_OF(added, 0);
    if (!entry && !config_is_section(config, override->name))
        return config_refuse_unknown(config, override->name, override->origin, error);
    return error_input(error,
                       "%s: the config has no task or set of that name; check its spelling or, to "
                       "add one, give its path first, as in data.val_sets.NAME.path=..., or begin "
                       "the argument with +",
                       override->origin);
}

static int set_variable(struct config *config, const struct override *override, struct error *error)
{
    if (override->removes)
        return config_reset(config, override->name, error);
    if (strchr("[{\"'", override->value[0]) || strcmp(override->value, "null") == 0 ||
        !strchr(override->name, '.'))
        return config_read_text(config, override->name, override->value[0] ? override->value : "''",
                                override->origin, error);
    return deferred_put(config, override->name,
                        deferred_text(override->value, override->origin, error), override->origin,
                        error);
}

static int assign_text(struct config *config, struct config_entry *entry,
                       const struct override *override, struct error *error)
{
    if (strstr(override->value, "${"))
        return deferred_put(config, override->name,
                            deferred_text(override->value, override->origin, error),
                            override->origin, error);

    config_drop_deferred(config, override->name);
    return config_assign(entry, override->value, override->origin, error);
}

static int set_key(struct config *config, const struct override *override, struct error *error)
{
    struct config_entry *entry = config_find(config, override->name);

    if (deferred_is_variable(config, override->name))
        return set_variable(config, override, error);
    if (!entry && !config_is_section(config, override->name))
        return config_refuse_unknown(config, override->name, override->origin, error);
    if (strcmp(override->value, "null") == 0)
        return config_reset(config, override->name, error);

    /* A path may be a glob that begins with a brace. */
    const bool is_glob = entry && entry->key->type == CONFIG_PATH && override->value[0] == '{';
    if ((is_yaml(override->value) && !is_glob && override->value[0] != '$') || !entry ||
        entry->key->type == CONFIG_ITEMS || entry->key->type == CONFIG_NAMED)
        return config_read_text(config, override->name, override->value, override->origin, error);
    return assign_text(config, entry, override, error);
}

static int apply_override(struct config *config, const char *folder,
                          const struct override *override, bool of_groups, struct error *error)
{
    const bool is_of_member = config_base_name(config, override->name) != override->name;

    if (override->choice && override->choice->is_applied)
        return 0;

    /* A member may be made by an earlier argument, so its groups keep their place. */
    if (of_groups != (names_group(config, override) && !is_of_member))
        return 0;
    if (add_members(config, override, error) < 0)
        return -1;
    if (names_group(config, override))
        return config_read_group(config, folder, override->name, override->value, override->origin,
                                 error);
    return set_key(config, override, error);
}

/* Commas that a key cannot take were probably meant as in Hydra's --multirun. */
static void advise_sweep(const struct override *override, struct error *error)
{
    const bool has_choices = text_starts_with(override->value, "range(") ||
                             (strchr(override->value, ',') && !strpbrk(override->value, "[{(\"'"));

    if (has_choices && !strstr(error->message, "unknown key"))
        error_append(error,
                     ". For a run with each value, use 'stint submit', or 'stint sweep ... | sh'");
}

/* Groups go first, so that a key=value wins over a group wherever it stands. */
static int apply_overrides(struct config *config, const char *folder, int count,
                           const struct override *overrides, struct error *error)
{
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < count; i++) {
            if (apply_override(config, folder, &overrides[i], pass == 0, error) < 0) {
                advise_sweep(&overrides[i], error);
                return -1;
            }
        }
    }
    return 0;
}

/* A group is a section, or else a folder that is named like no key, such as experiment/. */
static bool chooses_file(const struct config *config, const char *folder,
                         const struct override *override)
{
    struct error ignored;
    struct path path;

    if (config_is_section(config, override->name))
        return override->removes || names_group(config, override);
    return override->name[strcspn(override->name, ".@")] != '.' &&
           !config_find(config, override->name) && !is_yaml(override->value) &&
           path_format(&path, &ignored, "%s/%.*s", folder, (int)strcspn(override->name, "@"),
                       override->name) == 0 &&
           file_is_folder(path.text);
}

/* `choices` has room for one for each override. */
static int read_files(struct config *config, const char *path, int count,
                      struct override *overrides, struct group_choice *choices, struct error *error)
{
    size_t used = 0;

    for (struct override *override = overrides; override < overrides + count; override++) {
        if (!chooses_file(config, path_folder(path).text, override))
            continue;
        override->choice = &choices[used];
        choices[used++] = (struct group_choice){
            override->name, strcmp(override->value, "null") == 0 ? NULL : override->value,
            override->origin, override->adds};
    }
    if (config_read_composed(config, path, choices, used, error) == 0)
        return 0;

    for (int i = 0; i < count; i++) {
        if (text_starts_with(error->message, overrides[i].origin))
            advise_sweep(&overrides[i], error);
    }
    return -1;
}

/* Without a `path` there are only the arguments, and groups lie in the working directory. */
static int read_all(struct config *config, const char *path, int count, char *const *arguments,
                    struct error *error)
{
    struct override *overrides = memory_allocate((size_t)count, sizeof *overrides, error);
    struct group_choice *choices = memory_allocate((size_t)count, sizeof *choices, error);
    int result = overrides && choices ? 0 : -1;

    config->deferred = json_object();
    for (int i = 0; result == 0 && i < count; i++)
        result = split_override(&overrides[i], arguments[i], error);
    if (result == 0 && path)
        result = read_files(config, path, count, overrides, choices, error);
    if (result == 0)
        result =
            apply_overrides(config, path ? path_folder(path).text : ".", count, overrides, error);

    free(choices);
    free(overrides);
    return config_settle(config, result, error);
}

int config_override(struct config *config, int count, char *const *overrides, struct error *error)
{
    return read_all(config, NULL, count, overrides, error);
}

static bool is_left_to_members(const struct config *config, const struct config_key *key)
{
    for (size_t i = 0; i < config->count; i++) {
        const struct config_entry *entry = &config->entries[i];

        if (entry->value.text && config_is_overlaid(entry->key, key->name))
            return true;
    }
    return false;
}

/* `prefix` is that of the member that the config was derived for, such as "tasks.usps.", or "".
 * There, a value without an origin is the base's. */
static int check_entry(const struct config *config, const struct config_entry *entry,
                       const char *path, const char *prefix, struct error *error)
{
    const struct config_key *key = entry->key;
    const char *replaced = NULL;

    for (size_t i = 0; i < COUNT_OF(key->instead); i++)
        replaced =
            key->instead[i] && config_has(config, key->instead[i]) ? key->instead[i] : replaced;

    if (replaced && entry->value.text)
        return error_input(error, "%s: %s and %s are both set; remove one, or pass %s%s=null",
                           entry->origin ? entry->origin : path, key->name, replaced,
                           entry->origin ? prefix : "", key->name);
    if ((key->traits & CONFIG_REQUIRED) && !entry->value.text && !replaced &&
        !is_left_to_members(config, key))
        return error_input(error, "%s: %s%s is missing; set it there, or pass %s%s=...", path,
                           prefix, key->name, prefix, key->name);
    if (entry->origin && !config_applies(config, key) && !config_holds_default(entry, error))
        return error_input(error,
                           "%s: %s%s has an effect only with %s; remove it, or pass %s%s=null",
                           entry->origin, prefix, key->name, key->only_with, prefix, key->name);
    return 0;
}

static int check_whole(const struct config *config, const char *path, const char *prefix,
                       struct error *error);

static int check_member(const struct config *config, const char *mapping, const char *member,
                        const char *path, struct error *error)
{
    struct config *derived = config_derive(config, mapping, member, error);
    struct config_name prefix;

    snprintf(prefix.text, sizeof prefix.text, "%s.%s.", mapping, member);
    const int result = derived ? check_whole(derived, path, prefix.text, error) : -1;

    config_destroy(derived);
    return result;
}

static int check_whole(const struct config *config, const char *path, const char *prefix,
                       struct error *error)
{
    for (size_t i = 0; i < config->count; i++) {
        const struct config_entry *entry = &config->entries[i];

        if (entry->overlays || config_is_template(entry->key))
            continue;
        if (check_entry(config, entry, path, prefix, error) < 0)
            return -1;

        for (size_t member = 0; entry->key->overlays && member < entry->value.item_count;
             member++) {
            if (check_member(config, entry->key->name, entry->value.words[member], path, error) < 0)
                return -1;
        }
    }
    return 0;
}

struct config *config_load_unchecked(config_schema schema, const char *path, int override_count,
                                     char *const *overrides, struct error *error)
{
    struct config *config = config_create(schema, error);

    if (!config || read_all(config, path, override_count, overrides, error) < 0) {
        config_destroy(config);
        return NULL;
    }
    return config;
}

int config_check(const struct config *config, const char *path, struct error *error)
{
    return check_whole(config, path, "", error);
}

struct config *config_load(config_schema schema, const char *path, int override_count,
                           char *const *overrides, struct error *error)
{
    struct config *config = config_load_unchecked(schema, path, override_count, overrides, error);

    if (!config || config_check(config, path, error) == 0)
        return config;
    config_destroy(config);
    return NULL;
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
