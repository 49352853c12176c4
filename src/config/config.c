#include "config/config.h"

#include "base/text.h"
#include "config/table.h"

#include <stdlib.h>
#include <string.h>

struct config *config_create(config_schema schema, struct error *error)
{
    size_t count = 0;

    for (size_t table = 0; schema[table]; table++) {
        for (const struct config_key *key = schema[table]; key->name; key++)
            count++;
    }

    struct config *config = memory_allocate(1, sizeof *config, error);
    if (!config || !(config->entries = memory_allocate(count, sizeof *config->entries, error))) {
        free(config);
        return NULL;
    }

    config->schema = schema;
    config->capacity = count;
    for (size_t table = 0; schema[table]; table++) {
        for (const struct config_key *key = schema[table]; key->name; key++)
            config->entries[config->count++].key = key;
    }
    if (config_reset(config, "", error) < 0) {
        config_destroy(config);
        return NULL;
    }
    return config;
}

void config_value_clear(struct config_value *value)
{
    for (size_t i = 0; value->configs && i < value->item_count; i++)
        config_destroy(value->configs[i].settings);
    free(value->configs);
    free(value->words);
    free(value->text);
    free(value->items);
    *value = (struct config_value){0};
}

void config_entry_release(struct config_entry *entry)
{
    config_value_clear(&entry->value);
    free(entry->origin);
    free(entry->resolved);
    free(entry->made);
}

void config_destroy(struct config *config)
{
    if (!config)
        return;

    for (size_t i = 0; i < config->count; i++)
        config_entry_release(&config->entries[i]);
    free(config->entries);
    free(config);
}

struct config_entry *config_find(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->count; i++) {
        if (strcmp(config->entries[i].key->name, name) == 0)
            return &config->entries[i];
    }
    return NULL;
}

bool config_is_within(const char *name, const char *section)
{
    const size_t length = strlen(section);

    return length == 0 ||
           (strncmp(name, section, length) == 0 && (name[length] == '.' || name[length] == '\0'));
}

bool config_is_section(const struct config *config, const char *name)
{
    for (size_t i = 0; name[0] && i < config->count; i++) {
        const char *key = config->entries[i].key->name;

        if (config_is_within(key, name) && strcmp(key, name) != 0)
            return true;
    }
    return false;
}

int config_assign(struct config_entry *entry, const char *text, const char *origin,
                  struct error *error)
{
    const char *chosen = text ? text : entry->key->fallback;
    struct config_value value = {0};

    if (chosen && config_value_parse(&value, entry->key, chosen, error) < 0) {
        config_value_clear(&value);
        if (origin)
            error_prepend(error, "%s: ", origin);
        return -1;
    }

    return config_store(entry, value, text ? origin : NULL, error);
}

int config_store(struct config_entry *entry, struct config_value value, const char *origin,
                 struct error *error)
{
    config_value_clear(&entry->value);
    entry->value = value;
    free(entry->origin);
    entry->origin = NULL;
    if (!origin)
        return 0;

    entry->origin = text_format(error, "%s", origin);
    return entry->origin ? 0 : -1;
}

bool config_holds_default(const struct config_entry *entry, struct error *error)
{
    struct config_value fallback = {0};
    const bool same = entry->key->fallback &&
                      config_value_parse(&fallback, entry->key, entry->key->fallback, error) == 0 &&
                      strcmp(fallback.text, entry->value.text) == 0;

    config_value_clear(&fallback);
    return same;
}

void config_drop_deferred(struct config *config, const char *section)
{
    const char *name;
    json_t *value;
    void *next;

    json_object_foreach_safe(config->deferred, next, name, value)
    {
        if (config_is_within(name, section))
            json_object_del(config->deferred, name);
    }
}

int config_reset(struct config *config, const char *section, struct error *error)
{
    config_drop_deferred(config, section);
    if (config_remove_members(config, section, error) < 0)
        return -1;

    for (size_t i = 0; i < config->count; i++) {
        struct config_entry *entry = &config->entries[i];

        if (config_is_within(entry->key->name, section) && !config_is_template(entry->key) &&
            config_assign(entry, NULL, NULL, error) < 0)
            return -1;
    }
    return 0;
}

static struct config_entry *entry_of(const struct config *config, const char *name)
{
    struct config_entry *entry = config_find(config, name);

    if (!entry)
        abort();
    return entry;
}

bool config_applies(const struct config *config, const struct config_key *key)
{
    char name[128] = "";

    if (!key->only_with)
        return true;

    const char *next = strchr(key->only_with, '=');
    memcpy(name, key->only_with, (size_t)(next - key->only_with));
    const char *actual = entry_of(config, name)->value.text;

    while (actual && *next) {
        const size_t length = strcspn(++next, "|");

        if (length == strlen(actual) && strncmp(next, actual, length) == 0)
            return true;
        next += length;
    }
    return false;
}

static const struct config_value *value_of(const struct config *config, const char *name)
{
    static const struct config_value none;
    const struct config_entry *entry = entry_of(config, name);

    return entry->value.automatic || !config_applies(config, entry->key) ? &none : &entry->value;
}

bool config_knows(const struct config *config, const char *name)
{
    return config_find(config, name) != NULL;
}

const struct config_key *config_key_at(const struct config *config, size_t index)
{
    return index < config->count ? config->entries[index].key : NULL;
}

bool config_has(const struct config *config, const char *name)
{
    return value_of(config, name)->text != NULL;
}

bool config_is_auto(const struct config *config, const char *name)
{
    return entry_of(config, name)->value.automatic;
}

bool config_flag(const struct config *config, const char *name)
{
    return value_of(config, name)->integer != 0;
}

int64_t config_integer(const struct config *config, const char *name)
{
    return value_of(config, name)->integer;
}

double config_real(const struct config *config, const char *name)
{
    return value_of(config, name)->real;
}

const char *config_text(const struct config *config, const char *name)
{
    return value_of(config, name)->text;
}

size_t config_choice(const struct config *config, const char *name)
{
    return (size_t)value_of(config, name)->integer;
}

size_t config_list(const struct config *config, const char *name, const double **items)
{
    const struct config_value *value = value_of(config, name);

    *items = value->items;
    return value->item_count;
}

size_t config_words(const struct config *config, const char *name, const char *const **words)
{
    const struct config_value *value = value_of(config, name);

    *words = value->words;
    return value->item_count;
}

size_t config_items(const struct config *config, const char *name, const struct config_item **items)
{
    const struct config_value *value = value_of(config, name);

    *items = value->configs;
    return value->item_count;
}

int config_set(struct config *config, const char *name, const char *text, struct error *error)
{
    return config_assign(entry_of(config, name), text, NULL, error);
}

int config_resolve(struct config *config, const char *name, const char *text, struct error *error)
{
    struct config_entry *entry = entry_of(config, name);
    struct config_value value = {0};
    const int result = config_value_parse(&value, entry->key, text, error);

    free(entry->resolved);
    entry->resolved = result < 0 ? NULL : text_format(error, "%s", value.text);
    config_value_clear(&value);
    if (!entry->resolved)
        return -1;
    return entry->value.automatic ? config_assign(entry, text, NULL, error) : 0;
}

bool config_is_unresolved(const struct config *config, const char *name)
{
    const struct config_entry *entry = entry_of(config, name);

    if (entry->overlays && !entry->value.text) {
        const struct config_entry *base = config_find(config, config_base_name(config, name));

        return base && base->value.automatic;
    }
    return entry->value.automatic;
}

const struct config_key *config_next_change(const struct config *before, const struct config *after,
                                            const struct config_key *previous)
{
    for (size_t i = 0; i < after->count; i++) {
        const struct config_key *key = after->entries[i].key;

        if (previous) {
            previous = key == previous ? NULL : previous;
            continue;
        }
        if ((key->traits & CONFIG_FREE) || !config_knows(before, key->name))
            continue;

        const char *resolved = after->entries[i].resolved;
        const char *is = config_text(after, key->name);
        if (resolved && is && strcmp(resolved, is) == 0 && config_is_unresolved(before, key->name))
            continue;

        /* For a member, "auto" is not the same as leaving a key to the base. */
        if (after->entries[i].overlays &&
            config_is_auto(before, key->name) != config_is_auto(after, key->name))
            return key;

        const char *was = config_text(before, key->name);
        if (strcmp(was ? was : "", is ? is : "") != 0)
            return key;
    }
    return NULL;
}
