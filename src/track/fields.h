/* Fields of a JSON record, where one that is missing or of another type reads as nothing. */
#ifndef STINT_TRACK_FIELDS_H
#define STINT_TRACK_FIELDS_H

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

static inline const char *text_in(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : fallback;
}

static inline double number_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline bool has_number(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key));
}

static inline bool has_state(const json_t *run, const char *state)
{
    return strcmp(text_in(run, "state", ""), state) == 0;
}

static inline json_t *last_stint_of(const json_t *run)
{
    const json_t *stints = json_object_get(run, "stints");

    return json_array_get(stints, json_array_size(stints) - 1);
}

#endif
