/* Memory that is soon to be used, which a kernel that is bound by arithmetic fetches on the side.
 * Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_PREFETCH_H
#define STINT_BACKEND_CPU_PREFETCH_H

#include "base/memory.h"

enum {
    LINE = 16 /* floats in a line of the cache */
};

struct prefetch {
    const float *values;
    size_t lines;
};

/* Takes them off. */
static inline void prefetch_next(struct prefetch *prefetch, size_t max_lines)
{
    const size_t lines = MIN_OF(max_lines, prefetch->lines);

    if (lines == 0)
        return;
    for (size_t i = 0; i < lines; i++)
        __builtin_prefetch(prefetch->values + i * LINE, 0, 2);
    prefetch->values += lines * LINE;
    prefetch->lines -= lines;
}

/* The same for rows with gaps between them. */
struct rectangle_prefetch {
    const float *row;
    size_t stride; /* floats, as are the next two */
    size_t width;
    size_t done; /* of this row */
    size_t rows;
    size_t pace; /* lines at a time */
};

/* To be fetched within so many turns. */
static inline struct rectangle_prefetch
prefetch_rectangle(const float *first, size_t rows, size_t width, size_t stride, size_t turns)
{
    return (struct rectangle_prefetch){
        first, stride, width, 0, rows, DIVIDE_UP(rows * DIVIDE_UP(width, LINE), MAX_OF(turns, 1))};
}

static inline void prefetch_turn(struct rectangle_prefetch *prefetch)
{
    for (size_t line = 0; line < prefetch->pace && prefetch->rows > 0; line++) {
        __builtin_prefetch(prefetch->row + prefetch->done, 0, 2);
        prefetch->done += LINE;
        if (prefetch->done >= prefetch->width) {
            prefetch->row += prefetch->stride;
            prefetch->done = 0;
            prefetch->rows--;
        }
    }
}

#endif
