/* A run keeps what "auto" stood for when it began, on another kind of device and under a later
 * release too. This holds for the keys with the trait CONFIG_INHERITED. */
#ifndef STINT_JOBS_REQUEST_INHERIT_H
#define STINT_JOBS_REQUEST_INHERIT_H

#include "config/config.h"

/* Those of the keys that are "auto" in `config` take their values from `begun`. */
int inherit_values(struct config *config, const struct config *begun, struct error *error);

/* The same from a checkpoint in the config's run.dir. Returns 1 if one can be read, and else 0
 * or -1. */
int inherit_from_run(struct config *config, struct error *error);

#endif
