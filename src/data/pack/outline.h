/* Where a text table's header and samples begin, and how they are written. */
#ifndef STINT_DATA_PACK_OUTLINE_H
#define STINT_DATA_PACK_OUTLINE_H

#include "data/pack/cell.h"
#include "data/pack/source.h"

struct outline {
    char delimiter;
    enum decimal_mark decimal;
    size_t columns;
    struct name_list names; /* one for each column, perhaps empty; none without a header */
    size_t title_rows;      /* above the header, or the samples */
};

/* Fills an outline that starts as zeros. The caller clears its names, even if this fails. */
int outline_find(struct outline *outline, const char *path, const struct source_options *options,
                 struct error *error);

#endif
