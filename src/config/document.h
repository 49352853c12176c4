/* YAML text as a libyaml document, within the limits on size and nesting. Private to src/config/.
 */
#ifndef STINT_CONFIG_DOCUMENT_H
#define STINT_CONFIG_DOCUMENT_H

#include "base/error.h"

#include <yaml.h>

/* Messages call the text `name`. After success, release with yaml_document_delete(). */
int config_document_parse(yaml_document_t *document, const char *name, const char *text,
                          size_t size, struct error *error);

#endif
