/* The table of entries behind a config. Private to src/config/. */
#ifndef STINT_CONFIG_TABLE_H
#define STINT_CONFIG_TABLE_H

#include "config/value.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

struct config_entry {
    const struct config_key *key;
    struct config_value value;
    char *origin;            /* "fashion.yaml:7" or "argument 'a.b=1'"; NULL for a default */
    char *resolved;          /* what "auto" stands for in this run; NULL until that is known */
    size_t line;             /* where the text that is being read has set it; 0 if it has not */
    struct config_key *made; /* a member's key, which the entry owns; else NULL */
    bool overlays;           /* it is a member's value for a key of the base */
};

/* Adding or removing a member moves the entries. */
struct config {
    const struct config_key *const *schema;
    struct config_entry *entries;
    size_t count;
    size_t capacity;
    json_t *deferred; /* as deferred.h has it, while a user's files and arguments are read */
};

/* A row that members' keys are made from. Its entry has no value. */
static inline bool config_is_template(const struct config_key *key)
{
    return strchr(key->name, '*') != NULL;
}

/* Destroys the configs of its items too. */
void config_value_clear(struct config_value *value);
void config_entry_release(struct config_entry *entry);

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

/* Restores the default of every key within `section`, and removes the members there. */
int config_reset(struct config *config, const char *section, struct error *error);

/* Forgets the deferred values within `section`, as config_reset() does too. */
void config_drop_deferred(struct config *config, const char *section);

/* Refuses a name that no member may have. */
int config_check_member(const char *mapping, const char *member, const char *origin,
                        struct error *error);

/* Adds the members that a dotted name passes through, and returns how many were new. */
int config_add_members(struct config *config, const char *name, const char *origin,
                       struct error *error);

int config_remove_members(struct config *config, const char *section, struct error *error);

/* Whether the mapping's members may set this key of the base for themselves. */
bool config_is_overlaid(const struct config_key *mapping, const char *name);

/* "loss" for "tasks.usps.loss". Any other name is its own. */
const char *config_base_name(const struct config *config, const char *name);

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
