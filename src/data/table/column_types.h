/* What each input column of a table holds, and in a run, the rule that turns it into features.
 *
 * A stored row has one number for each column: the number itself, a date's days since 1970, or a
 * category's place in the column's list. A missing value is NaN. */
#ifndef STINT_DATA_TABLE_COLUMN_TYPES_H
#define STINT_DATA_TABLE_COLUMN_TYPES_H

#include "data/names.h"
#include "data/table/date.h"

#include <jansson.h>

enum {
    COLUMN_UNLISTED = -1 /* stands for a category that is not in the list */
};

enum column_kind {
    COLUMN_NUMBER,
    COLUMN_DATE,
    COLUMN_CATEGORY,
    COLUMN_UNUSED /* such as free text; its cells are not read */
};

enum date_cycle {
    CYCLE_DAY,
    CYCLE_WEEK,
    CYCLE_YEAR,
    CYCLE_COUNT
};

extern const char *const column_kind_names[COLUMN_UNUSED + 1];
extern const char *const date_cycle_names[CYCLE_COUNT];

struct column_type {
    enum column_kind kind;
    enum date_order order;
    struct name_list categories;
    bool has_missing;

    /* Only in a run's rules. */
    double fill;    /* for a missing number or date */
    bool has_other; /* a feature for all categories that are not listed */
    bool cycles[CYCLE_COUNT];
};

/* All zeros is none. */
struct column_types {
    struct name_list names; /* empty for a table without a header */
    struct column_type *items;
    size_t count;
};

/* Fills empty types with so many columns of numbers. `names` may be empty. */
int column_types_begin(struct column_types *types, size_t count, const struct name_list *names,
                       struct error *error);
void column_types_clear(struct column_types *types);

/* For messages and features: a column's name, or else its number from 1, which goes into `room`. */
struct phrase;
const char *column_types_name(const struct column_types *types, size_t column, struct phrase *room);

/* A category's place, or COLUMN_UNLISTED. A word in other capitals will do, if only one fits. */
int64_t column_type_find(struct column_type *type, const char *category);

/* Whether all are numbers, of which none is missing. */
bool column_types_are_plain(const struct column_types *types);

/* A JSON array, with an object for each column. `kept` lists `count` columns, or is NULL for all.
 * Returns NULL for want of memory. */
json_t *column_types_write(const struct column_types *types, const int *kept, size_t count,
                           bool with_rules);

/* These fill empty types, which the caller clears even after a failure. */
int column_types_read(struct column_types *types, const json_t *list, struct error *error);
int column_types_parse(struct column_types *types, const char *text, struct error *error);
int column_types_copy(struct column_types *types, const struct column_types *original,
                      struct error *error);

#endif
