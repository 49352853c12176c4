#include "store/weights/state_dict.h"

#include "base/memory.h"
#include "base/text.h"
#include "cluster/watchdog.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const struct integer_type *integer_type_named(const char *name)
{
    static const struct integer_type types[] = {
        {"int64", "I64", 8},  {"int32", "I32", 4},  {"int16", "I16", 2},
        {"int8", "I8", 1},    {"uint64", "U64", 8}, {"uint32", "U32", 4},
        {"uint16", "U16", 2}, {"uint8", "U8", 1},   {"bool", "BOOL", 1},
    };

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    }
    return NULL;
}

static void close_file(const struct array_file *file)
{
    if (file->close)
        file->close(file->handle);
    else
        file->release(file->context);
}

const struct array_file *state_dict_add_file(struct state_dict *dict, struct array_file file,
                                             const char *path, struct error *error)
{
    struct array_file *own = memory_allocate(1, sizeof *own, error);

    file.path = own ? text_format(error, "%s", path) : NULL;
    if (!file.path) {
        close_file(&file);
        free(own);
        return NULL;
    }
    file.next = dict->files;
    *own = file;
    return dict->files = own;
}

int state_dict_add(struct state_dict *dict, const struct named_array *array, struct error *error)
{
    struct named_array own = *array;

    own.name = text_format(error, "%s", array->name);
    own.dataset = array->dataset ? text_format(error, "%s", array->dataset) : NULL;
    if (!own.name || (array->dataset && !own.dataset) ||
        memory_reserve(&dict->arrays, &dict->capacity, dict->count + 1, sizeof own, error) < 0) {
        named_array_release(&own);
        return -1;
    }
    dict->arrays[dict->count++] = own;
    return 0;
}

/* A mean over slots, or a moving average, may leave a whole number a little off. */
static int read_rounded(const struct named_array *array, size_t first, size_t count,
                        int64_t *values, struct error *error)
{
    struct named_array reals = *array;
    float *floats = memory_allocate(count, sizeof *floats, error);

    reals.form.is_integer = false;
    const int result = floats ? array->file->read(&reals, first, count, floats, error) : -1;

    for (size_t i = 0; result == 0 && i < count; i++)
        values[i] = llroundf(floats[i]);
    free(floats);
    return result;
}

int named_array_read(const struct named_array *array, size_t first, size_t count, void *values,
                     struct error *error)
{
    watchdog_progress();
    if (count == 0)
        return 0;
    return array->is_rounded ? read_rounded(array, first, count, values, error)
                             : array->file->read(array, first, count, values, error);
}

struct named_array *state_dict_find_ending(const struct state_dict *dict, const char *ending)
{
    for (size_t i = 0; i < dict->count; i++) {
        if (text_ends_with(dict->arrays[i].name, ending))
            return &dict->arrays[i];
    }
    return NULL;
}

void named_array_release(const struct named_array *array)
{
    free(array->name);
    free(array->dataset);
}

int state_dict_set_text(struct state_dict *dict, const char *key, const char *text,
                        struct error *error)
{
    if (!dict->metadata)
        dict->metadata = json_object();
    if (json_object_set_new(dict->metadata, key, json_string(text)) < 0)
        return error_failure(error, "cannot put the weights' %s into their metadata", key);
    return 0;
}

int state_dict_set_json(struct state_dict *dict, const char *key, json_t *value,
                        struct error *error)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY);
    const int result = state_dict_set_text(dict, key, text, error);

    free(text);
    json_decref(value);
    return result;
}

const char *state_dict_text(const struct state_dict *dict, const char *key)
{
    return json_string_value(json_object_get(dict->metadata, key));
}

void state_dict_clear(struct state_dict *dict)
{
    for (size_t i = 0; i < dict->count; i++)
        named_array_release(&dict->arrays[i]);
    for (struct array_file *file; (file = dict->files); free(file)) {
        dict->files = file->next;
        close_file(file);
        free(file->path);
    }
    free(dict->arrays);
    json_decref(dict->metadata);
    *dict = (struct state_dict){0};
}
