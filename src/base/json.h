/* Small JSON records on disk, as Jansson values. */
#ifndef STINT_BASE_JSON_H
#define STINT_BASE_JSON_H

#include "base/error.h"

#include <jansson.h>

/* The caller releases the result with json_decref(). */
json_t *json_file_read(const char *path, struct error *error);

/* Durable, as file_write() is. */
int json_file_write(const char *path, const json_t *value, struct error *error);

#endif
