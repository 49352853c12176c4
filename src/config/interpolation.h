/* Interpolation, as in OmegaConf: ${a.b} is another key's final value, and ${oc.env:NAME} that of
 * an environment variable. Private to src/config/. */
#ifndef STINT_CONFIG_INTERPOLATION_H
#define STINT_CONFIG_INTERPOLATION_H

#include "config/table.h"

/* The value that is deferred under `name`, with all of those replaced. The caller releases it.
 * `used` is an object, and gains the name of each deferred value that went into it. */
json_t *interpolation_resolve(const struct config *config, json_t *deferred, const char *name,
                              json_t *used, struct error *error);

#endif
