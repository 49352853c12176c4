/* Tells, a value at a time, whether a column merely numbers the rows. */
#ifndef STINT_DATA_PACK_NUMBERING_H
#define STINT_DATA_PACK_NUMBERING_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum numbering_verdict {
    NUMBERING_NONE,
    NUMBERING_DOUBTFUL, /* it counts the rows, as a step or a day may */
    NUMBERING_PLAIN
};

/* Of one column. All zeros is one that numbers nothing. */
struct numbering {
    bool has_name;
    bool may_count;  /* so far, up from 0 or 1 in steps of 1 */
    bool may_be_ids; /* it is named so, and has only whole numbers so far */
    int64_t rows;
    double previous;
    double *ids;
    size_t id_count;
    size_t capacity;
};

/* `name` is empty for a column that has none. */
struct numbering numbering_begin(const char *name);
void numbering_release(struct numbering *numbering);

int numbering_add(struct numbering *numbering, double value, struct error *error);

/* Whether further values can change the verdict. */
static inline bool numbering_is_open(const struct numbering *numbering)
{
    return numbering->may_count || numbering->may_be_ids;
}

enum numbering_verdict numbering_judge(struct numbering *numbering);

#endif
