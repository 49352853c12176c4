/* Applies YAML to a config. Private to src/config/. */
#ifndef STINT_CONFIG_READER_H
#define STINT_CONFIG_READER_H

#include "config/config.h"
#include "config/table.h"

/* Applies a file's own keys, without its `defaults`, as the section `name`, or "" for the whole. */
int config_read_file(struct config *config, const char *name, const char *path, const char *text,
                     size_t size, struct error *error);

/* Applies YAML as the value of `name`: a key, a section, or "" for the whole. */
int config_read_text(struct config *config, const char *name, const char *yaml, const char *origin,
                     struct error *error);

#endif
