/* Python's pickles, read as data. Nothing that a pickle names is imported or called: a call is
 * only written down, as a value with its callable and its arguments.
 *
 * Values may be shared and may form cycles, so whoever walks them bounds the walk. */
#ifndef STINT_BASE_PICKLE_H
#define STINT_BASE_PICKLE_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    PICKLE_MAX_OPERATIONS = 5000000, /* in all pickles of a file; a tensor takes about 35 */
    PICKLE_MAX_TEXT = 1024           /* bytes; longer strings are skipped */
};

enum pickle_kind {
    PICKLE_OTHER, /* bytes, or a long string */
    PICKLE_NONE,
    PICKLE_REAL,
    PICKLE_INTEGER, /* its lowest 64 bits; a boolean too */
    PICKLE_TEXT,
    PICKLE_GLOBAL,    /* the text is "module.name" */
    PICKLE_LIST,      /* a tuple or a set too */
    PICKLE_DICT,      /* the items are keys and values in turn */
    PICKLE_CALL,      /* its items are those that were appended to its result, or set in it */
    PICKLE_PERSISTENT /* something outside the pickle, whose id is in `arguments` */
};

/* No pointer to a value is ever NULL, but for `earlier`. What is absent is PICKLE_OTHER. */
struct pickle_value {
    enum pickle_kind kind;
    int64_t integer;
    double real;
    struct pickle_value **items;
    size_t count;
    size_t capacity;
    const struct pickle_value *callable;
    const struct pickle_value *arguments;
    const struct pickle_value *state;
    struct pickle_value *earlier;
    const char *text; /* "" unless the kind has one */
};

/* The values of a file's pickles. A zeroed one is empty. */
struct pickles {
    struct pickle_value *latest; /* from which `earlier` leads through all */
    size_t operations;
    size_t more_operations; /* that the caller allows beyond the limit */
};

/* Reads one pickle of protocol 0 to 5, and leaves the stream after it. The value belongs to
 * `pickles`. A message goes on from the file's name. */
const struct pickle_value *pickle_read(struct pickles *pickles, FILE *stream, struct error *error);

void pickles_clear(struct pickles *pickles);

/* Past the end, it is PICKLE_OTHER. */
const struct pickle_value *pickle_item(const struct pickle_value *value, size_t index);

/* Fills the error, and yields -1. */
#define pickle_damaged(error, format, ...)                                                         \
    error_input(error, "is damaged: " format "; download or copy it again", ##__VA_ARGS__)

#endif
