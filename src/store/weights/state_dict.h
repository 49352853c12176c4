/* A state dict: tensors under PyTorch's names and in its order, with text about them. It is what
 * weights are between a file and a model. Their values stay in the files until they are read. */
#ifndef STINT_STORE_WEIGHTS_STATE_DICT_H
#define STINT_STORE_WEIGHTS_STATE_DICT_H

#include "base/json.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    STATE_DICT_MAX_RANK = 8,
    STATE_DICT_BLOCK = 1 << 20 /* values that are worth one read */
};

/* One of PyTorch's types for whole numbers, or its booleans. */
struct integer_type {
    const char *name;        /* "int32" */
    const char *stored_name; /* in a safetensors file: "I32" */
    size_t bytes;
};

/* NULL if it is none of those. */
const struct integer_type *integer_type_named(const char *name);

struct array_form {
    int rank;
    int64_t extents[STATE_DICT_MAX_RANK];
    size_t count;
    bool is_integer;
    const struct integer_type *integer_type; /* to write integers in; NULL for int64 */
};

struct named_array {
    char *name;
    struct array_form form;

    /* Where its values are; NULL only if it has none. The rest is for the file's reader. */
    const struct array_file *file;
    char *dataset;
    uint64_t offset;
    const void *stored_type;
    bool is_rounded; /* the file has floats, and the form integers */
};

/* An open file of arrays, or what computes an array from others. It has a handle or a context. */
struct array_file {
    int (*read)(const struct named_array *array, size_t first, size_t count, void *values,
                struct error *error);
    void (*close)(int64_t handle);
    int64_t handle;
    void (*release)(void *context);
    void *context;
    char *path;
    struct array_file *next;
};

/* A zeroed one is empty. It owns all that it points to. */
struct state_dict {
    struct named_array *arrays;
    size_t count;
    size_t capacity;
    json_t *metadata; /* an object of strings, or NULL */
    struct array_file *files;
};

static inline size_t array_form_bytes(const struct array_form *form)
{
    return form->count * (form->is_integer ? sizeof(int64_t) : sizeof(float));
}

/* Takes over the file's handle or context, even if it fails, and copies the rest. */
const struct array_file *state_dict_add_file(struct state_dict *dict, struct array_file file,
                                             const char *path, struct error *error);

/* Copies the array, and its names. */
int state_dict_add(struct state_dict *dict, const struct named_array *array, struct error *error);

/* Reads `count` values from the `first` on: int64_t for integers, else float. */
int named_array_read(const struct named_array *array, size_t first, size_t count, void *values,
                     struct error *error);

/* The first array whose name ends so, or NULL. */
struct named_array *state_dict_find_ending(const struct state_dict *dict, const char *ending);

/* For one that is taken out of its dict. */
void named_array_release(const struct named_array *array);

/* Sets an entry of the metadata to the text, or to the value as JSON. The value is released, and
 * may be the NULL of a failure to make it. */
int state_dict_set_text(struct state_dict *dict, const char *key, const char *text,
                        struct error *error);
int state_dict_set_json(struct state_dict *dict, const char *key, json_t *value,
                        struct error *error);

/* An entry of the metadata, or NULL. */
const char *state_dict_text(const struct state_dict *dict, const char *key);

void state_dict_clear(struct state_dict *dict);

#endif
