/* The names of a set's datasets: lists of them, and patterns in which a * stands for a sample. */
#ifndef STINT_DATA_DENSE_PATTERN_H
#define STINT_DATA_DENSE_PATTERN_H

#include "base/file.h"
#include "base/h5.h"
#include "data/names.h"

/* Adds the items of "a, b" or "[a, b]". `text` may be NULL. */
int pattern_split(struct name_list *items, const char *text, struct error *error);

/* The name, from the file's root, with `match` in place of any *. */
int pattern_fill(struct path *name, const char *pattern, const char *match, struct error *error);

/* Adds what the * may stand for so that the file has that name, with numbers in the order of their
 * values. A pattern without one matches "". Hold HDF5's lock. */
int pattern_match(struct name_list *matches, hid_t file, const char *pattern, struct error *error);

#endif
