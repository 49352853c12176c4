/* What the text in a table's cell means. */
#ifndef STINT_DATA_PACK_CELL_H
#define STINT_DATA_PACK_CELL_H

#include <stdbool.h>

/* A table's decimal mark. The other mark may group thousands. */
enum decimal_mark {
    DECIMAL_POINT,
    DECIMAL_COMMA,
    DECIMAL_UNKNOWN,     /* each cell must tell for itself: 1.234 and 1,234 do not */
    DECIMAL_LIKELY_POINT /* the same, but 1.234 is taken as it stands */
};

enum cell_kind {
    CELL_NUMBER,
    CELL_TRUTH, /* true or false, with the value 1 or 0 */
    CELL_AMBIGUOUS,
    CELL_MISSING,
    CELL_TEXT
};

/* A number may be too large for a float, or infinite. */
enum cell_kind cell_read(const char *text, enum decimal_mark mark, double *value);

/* Empty, or a word such as NA that programs write for a missing value. */
bool cell_is_missing(const char *text);

/* The same, or what stands for a missing value only among numbers or dates, such as None or a dash.
 */
bool cell_is_blank(const char *text);

/* The category that a cell names. A number has one spelling, in `room`, so that it stays the same
 * category in a table where that column has nothing but numbers. */
struct phrase;
const char *cell_category(const char *text, enum decimal_mark mark, struct phrase *room);

#endif
