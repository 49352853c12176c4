/* The types that values have in files of weights, under each format's name for them. */
#ifndef STINT_STORE_WEIGHTS_STORED_TYPE_H
#define STINT_STORE_WEIGHTS_STORED_TYPE_H

#include <stdbool.h>
#include <stddef.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are copied as they are stored");

enum stored_naming {
    NAMING_SAFETENSORS, /* "F32" */
    NAMING_DTYPE,       /* "float32" */
    NAMING_STORAGE,     /* "FloatStorage" */
    NAMINGS
};

struct stored_type {
    const char *names[NAMINGS];
    size_t bytes;
    bool is_integer;

    /* To int64_t for integers, and else to float. NULL if they are that already. */
    void (*convert)(const void *stored, void *values, size_t count);
};

/* NULL if stint does not read that type. */
const struct stored_type *stored_type_named(enum stored_naming naming, const char *name);

#endif
