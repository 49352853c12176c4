/* Cells, and the matrix products between them that Winograd's method takes.
 *
 * A cell has a line of channels for each of the method's points, so that a transform, which is
 * bound by memory, reads or writes it in one sweep. What a product runs along lies in planes
 * instead: one for each point, with that point's lines side by side. */
#ifndef STINT_BACKEND_CPU_WINOGRAD_CELL_H
#define STINT_BACKEND_CPU_WINOGRAD_CELL_H

#include "backend/cpu/kernel.h"
#include "backend/cpu/prefetch.h"

enum {
    CELL_SIDE = 6,
    CELL_POINTS = CELL_SIDE * CELL_SIDE,
    CELL_PAIR = 2,
    CELL = (CELL_POINTS + 1) * LINE /* floats; an odd number of lines spreads over a cache's sets */
};

/* For each point, the product of two factors, in a cell for each of its rows. The right factor has
 * a line in its planes for each row.
 *
 * If `across_tiles`, those rows are the tiles, and the left factor is the transpose of another
 * such. Otherwise it has a row for each tile, in a cell for each LINE of its `depth` columns.
 *
 * A pair of right factors, each with a result of its own, reads the left one only once. */
struct cell_product {
    bool across_tiles;
    struct range tiles[2][2]; /* that have a point, by whether it is far down and far across */
    size_t depth;
    const float *left;
    size_t left_step; /* floats to the next plane, or to a row's next cell */
    size_t rights;    /* 1 or CELL_PAIR */
    const float *right[CELL_PAIR];
    size_t right_step; /* to the next plane */
    float *result[CELL_PAIR];
    bool add; /* onto the result */
    struct prefetch prefetches[2];
    size_t pace[2]; /* about how many lines of each to fetch for each right factor */
};

void cell_multiply(struct cell_product *product);

/* Whether a row or column of points is one of the two that a short tile lacks. */
static inline bool cell_is_far(size_t line)
{
    return line == 3 || line == 4;
}

/* The floats from one plane of this many lines to the next; odd in lines, as a cell is. */
static inline size_t plane_floats(size_t lines)
{
    return (lines | 1) * LINE;
}

#endif
