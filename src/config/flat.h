/* A stored config as plain pairs, for showing it and comparing it. It needs no schema, so it also
 * reads a run of another version, or of a program with parts of its own. */
#ifndef STINT_CONFIG_FLAT_H
#define STINT_CONFIG_FLAT_H

#include "base/json.h"

/* An object from each dotted key to its value as text, in the file's order: "optimizer.lr" to
 * "0.05", or "schedule.milestones" to "[30, 60]". The caller releases it. */
json_t *config_flat(const char *path, struct error *error);

/* The same of YAML text, which messages call `name`. */
json_t *config_flat_text(const char *name, const char *yaml, struct error *error);

#endif
