/* The files beside a language model's weights that say what its ids mean, and how it generates.
 *
 * A set of them is a JSON object from each file's path within the folder to its bytes, as a string
 * that need not be UTF-8. */
#ifndef STINT_STORE_WEIGHTS_COMPANIONS_H
#define STINT_STORE_WEIGHTS_COMPANIONS_H

#include "base/json.h"

#include <stdbool.h>

/* Those that the folder has, with or without its config.json. The folder may be NULL, or absent.
 * The caller releases the result. */
json_t *companions_read(const char *folder, bool with_config, struct error *error);

int companions_write(const char *folder, json_t *files, struct error *error);
int companions_remove(const char *folder, json_t *files, struct error *error);

/* Before an export writes its files: leaves their names and checksums in the folder. */
int companions_record(const char *folder, json_t *files, struct error *error);

/* Those of the folder's `files` that are as the last record has them, or NULL after a failure. */
json_t *companions_recorded(const char *folder, json_t *files, struct error *error);

#endif
