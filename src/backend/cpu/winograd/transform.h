/* The transforms of Winograd's F(4x4, 3x3), which gets a tile of 4x4 outputs from 36 products where
 * a direct convolution takes 144. Where an edge leaves only two rows or columns, the tile is short
 * that way, and does without two of the six points. */
#ifndef STINT_BACKEND_CPU_WINOGRAD_TRANSFORM_H
#define STINT_BACKEND_CPU_WINOGRAD_TRANSFORM_H

#include "backend/cpu/winograd/cell.h"

/* The sides of a kernel, of a tile of outputs, and of both its inputs and its products. */
enum {
    KERNEL_SIDE = 3,
    KERNEL_PLACES = KERNEL_SIDE * KERNEL_SIDE,
    TILE_SIDE = 4,
    SHORT_SIDE = 2,
    PATCH_SIDE = KERNEL_SIDE + TILE_SIDE - 1
};

/* Each leads from a square to its points, or back. */
enum transform {
    FROM_PATCH,
    FROM_KERNEL,
    FROM_TILE, /* the transpose of TO_TILE, for gradients */
    TO_TILE,
    TO_KERNEL,  /* likewise of FROM_KERNEL */
    ONTO_KERNEL /* the same, added to what is there */
};

/* Squares with a line of channels at each place, and their points. On the way back, those are
 * in cells. */
struct squares {
    float *places[CELL_POINTS]; /* of the first, row by row */
    size_t step;                /* floats from each to the next */
    size_t ahead; /* floats to one that is soon to be used, and is fetched meanwhile; or 0 */
    float *points;
    size_t point_step; /* from a square's line for one point to that for the next */
    size_t line_step;  /* and to the next square's */
    size_t count;
    bool is_short[2]; /* down, and across; never for kernels */
};

typedef void transformer(enum transform transform, const struct squares *squares);
ISA_DECLARE(transformer, winograd_transform);

static inline void winograd_transform(enum transform transform, const struct squares *squares)
{
    ISA_CHOSEN(winograd_transform)(transform, squares);
}

#endif
