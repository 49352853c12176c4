/* The transforms of Winograd's F(4x4, 3x3), which gets a tile of 4x4 outputs from 36 products where
 * a direct convolution takes 144. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_WINOGRAD_TILE_H
#define STINT_BACKEND_CPU_WINOGRAD_TILE_H

#include <stdbool.h>
#include <stddef.h>

/* The sides of a kernel, of a tile of outputs, and of both its inputs and its products. */
enum {
    KERNEL_SIDE = 3,
    TILE_SIDE = 4,
    PATCH_SIDE = KERNEL_SIDE + TILE_SIDE - 1,
    PATCH_POINTS = PATCH_SIDE * PATCH_SIDE
};

enum {
    CACHE_LINE = 16 /* floats */
};

/* Each leads to the points where products are taken, or from them. */
enum transform {
    FROM_PATCH,
    FROM_KERNEL,
    TO_TILE,
    FROM_TILE,  /* the transpose of TO_TILE, for gradients */
    TO_KERNEL,  /* likewise of FROM_KERNEL */
    ONTO_KERNEL /* the same, added to what is there */
};

/* A square of places, each a run of channels. Place (i, j) is at values + origin + i * down +
 * j * across. The rows and columns before `first` or from `end` on read as 0 and are not written.
 */
struct grid {
    float *values;
    ptrdiff_t origin;
    ptrdiff_t down;
    ptrdiff_t across;
    int first[2];
    int end[2];
    ptrdiff_t ahead; /* how far on the next square will be, to fetch it meanwhile; 0 for no need */
};

void winograd_transform(enum transform transform, const struct grid *from, const struct grid *to,
                        int channels);

#endif
