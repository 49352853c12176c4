/* Classes by name: what a set's stored labels stand for among the training set's classes. Two names
 * are one class if they differ only in their Unicode form, or spell the same whole number. */
#ifndef STINT_DATA_READ_CLASSES_H
#define STINT_DATA_READ_CLASSES_H

#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A stored number, and its class: -1 if the training set lacks that. */
struct label_class {
    double label;
    int64_t class;
};

/* From the text of a JSON array; NULL for NULL. */
json_t *classes_parse(const char *names);

/* Whether a name, which may be NULL, is a whole number, such as 7, 07 or 7.0. */
bool classes_number(const char *name, int64_t *number);

/* Whether a JSON array has names, and only such. */
bool classes_are_numbers(const json_t *names);

/* Whether two JSON strings differ at most in their Unicode form. */
bool classes_look_alike(const json_t *first, const json_t *second);

/* A JSON object for classes_find(), from an array of names; NULL if memory is lacking. */
json_t *classes_index(const json_t *names);

/* The name's class, or -1. Unless it must be `exact`, any spelling will do. */
int64_t classes_find(const json_t *index, const char *name, bool exact);

/* A new array of the names in NFC, each once, in their order; NULL if memory is lacking. */
json_t *classes_merge(const json_t *names);

void classes_sort_labels(struct label_class *labels, size_t count);

/* Among sorted ones; NULL if it is not there. */
const struct label_class *classes_find_label(const struct label_class *labels, size_t count,
                                             double label);

#endif
