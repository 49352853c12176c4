/* Values that wait until all files and arguments have been read: those with a ${...} or a ???, and
 * the user's own under `vars`. Private to src/config/.
 *
 * config->deferred maps each one's dotted name to {"value", "origin"}. A value is as it was
 * written: text, null, or lists and mappings of those. */
#ifndef STINT_CONFIG_DEFERRED_H
#define STINT_CONFIG_DEFERRED_H

#include "config/table.h"

#include <yaml.h>

#define DEFERRED_VARIABLES "vars"
#define DEFERRED_MISSING "???"

/* Whether the text, which may be a whole file, holds anything that has to wait. */
bool deferred_is_in(const char *text);
bool deferred_is_in_value(const json_t *value);

/* Whether the name is one of the user's own, in a config that is being loaded. */
bool deferred_is_variable(const struct config *config, const char *name);

/* These return a value to release. */
json_t *deferred_text(const char *text, const char *origin, struct error *error);
json_t *deferred_from_yaml(yaml_document_t *document, const yaml_node_t *node, const char *origin,
                           struct error *error);

/* Takes the value over, in place of what waited within `name`. NULL is a failure to make it. */
int deferred_put(struct config *config, const char *name, json_t *value, const char *origin,
                 struct error *error);

#endif
