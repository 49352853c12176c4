/* config_load() in its two halves, for a caller that completes a config in between. */
#ifndef STINT_CONFIG_LOAD_H
#define STINT_CONFIG_LOAD_H

#include "config/config.h"

struct config *config_load_unchecked(config_schema schema, const char *path, int override_count,
                                     char *const *overrides, struct error *error);

/* Refuses a required key that is missing, and keys that do not go together. */
int config_check(const struct config *config, const char *path, struct error *error);

#endif
