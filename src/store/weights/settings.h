/* Reads the settings of a config.json as stint's keys, by tables. Keys are an object from each name
 * to its value as text, as config_flat() gives them. Messages go on from the file's name. */
#ifndef STINT_STORE_WEIGHTS_SETTINGS_H
#define STINT_STORE_WEIGHTS_SETTINGS_H

#include "base/json.h"

/* A key, and the setting of config.json that has its value. */
struct setting {
    const char *key;
    const char *name;
    const char *fallback; /* transformers' default; NULL if it follows from others, or is needed */
    const char *alias;    /* another name, which overrules the first; or NULL */
};

/* A setting that stint has no key for. Its default is the first of the values. */
struct fixture {
    const char *name;
    const char *values[4]; /* in JSON, up to a NULL */
};

/* NULL where the setting is absent or null. */
json_t *settings_value(const json_t *config, const char *name);

/* "" or 0 where it is absent, or no text. */
const char *settings_text(const json_t *object, const char *name);
double settings_number(const json_t *keys, const char *key);

void settings_set_number(json_t *keys, const char *key, double number);

/* Each table ends with a row of zeros. */
int settings_read(json_t *keys, const json_t *config, const struct setting *settings,
                  struct error *error);
int settings_check(const json_t *config, const struct fixture *fixtures, struct error *error);
void settings_copy_keys(json_t *to, const json_t *from, const struct setting *settings);

/* `known` ends with NULL. Returns -1. */
int settings_refuse(const char *name, const json_t *value, const char *const *known,
                    struct error *error);

int settings_refuse_quantized(const json_t *config, struct error *error);

#endif
