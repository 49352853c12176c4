/* The first rows of a text table, split at the delimiter that suits them best. */
#ifndef STINT_DATA_PACK_PREVIEW_H
#define STINT_DATA_PACK_PREVIEW_H

#include "data/pack/cell.h"
#include "data/pack/rows.h"
#include "data/pack/source.h"

enum {
    PREVIEW_ROWS = 100
};

struct preview {
    char delimiter;
    enum decimal_mark decimal;
    struct row rows[PREVIEW_ROWS]; /* at least one */
    size_t count;
    size_t cells; /* that most rows have */
};

/* Clear the preview afterwards, even if this fails. */
int preview_read(struct preview *preview, const char *path, enum source_choice decimal_comma,
                 struct error *error);
void preview_clear(struct preview *preview);

#endif
