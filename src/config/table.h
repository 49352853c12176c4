/* The table of entries behind a config. Private to src/config/. */
#ifndef STINT_CONFIG_TABLE_H
#define STINT_CONFIG_TABLE_H

#include "config/value.h"

#include <stdio.h>

struct config_entry {
    const struct config_key *key;
    struct config_value value;
    char *origin; /* "fashion.yaml:7" or "argument 'a.b=1'"; NULL for a default */
};

struct config {
    size_t count;
    struct config_entry entries[];
};

/* With every default set. */
struct config *config_create(config_schema schema, struct error *error);

/* NULL if there is no such key. */
struct config_entry *config_find(const struct config *config, const char *name);

/* Whether `name` is `section` or lies in it. Everything lies in "". */
bool config_is_within(const char *name, const char *section);

/* Whether some key lies under this name. */
bool config_is_section(const struct config *config, const char *name);

/* NULL for `text` restores the default. The error begins with the origin. */
int config_assign(struct config_entry *entry, const char *text, const char *origin,
                  struct error *error);

/* The entry takes the value over. */
int config_store(struct config_entry *entry, struct config_value value, const char *origin,
                 struct error *error);

bool config_holds_default(const struct config_entry *entry, struct error *error);

/* Restores the default of every key within `section`. */
int config_reset(struct config *config, const char *section, struct error *error);

/* Whether the key's `only_with` holds. */
bool config_applies(const struct config *config, const struct config_key *key);

/* Writes a value's text as YAML. */
int config_write_value(FILE *output, const struct config_key *key, const char *text,
                       struct error *error);

/* Fails with a message that suggests the nearest key. */
int config_refuse_unknown(const struct config *config, const char *name, const char *origin,
                          struct error *error);

/* The same for a kind of item that the key's choices lack. */
int config_refuse_kind(const struct config_key *key, const char *name, const char *origin,
                       struct error *error);

#endif
