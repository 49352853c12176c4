/* The innermost loops of fp32 matrix products and convolutions, for blocks that fit the second
 * cache. Private to src/backend/cpu/.
 *
 * Each result is one chain of multiply-adds in the order of the terms, wherever it lies in a block.
 * So its bits do not depend on how rows and columns are dealt out. */
#ifndef STINT_BACKEND_CPU_BLOCK_H
#define STINT_BACKEND_CPU_BLOCK_H

#include "backend/cpu/isa.h"
#include "backend/cpu/prefetch.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    BLOCK_DEPTH = 256,  /* terms */
    BLOCK_COLUMNS = 288 /* a multiple of the columns of each set's tile */
};

/* Where each row begins: so many floats after the one before, unless a table has their places. */
struct rows {
    size_t stride;
    const ptrdiff_t *places;
};

/* One factor is packed in *panels*, each of which has a vector for each term, with neighbouring
 * rows or columns in its lanes. The other is read where it lies, through the table `terms`.
 *
 * If `turned`, the left factor is the packed one. Then the right one's columns are neighbours
 * within each vector, and its last vector is read whole. */
struct block_product {
    size_t rows;
    size_t columns;
    size_t depth;
    bool turned;
    bool paired; /* see pair() */
    bool add;    /* onto the result */

    const float *panels;
    size_t panel_step; /* floats from each to the next */

    const float *other;
    const ptrdiff_t *terms; /* the place of each within a row, or else within a column */
    struct rows other_rows; /* or, if turned, the stride of its vectors */

    float *result;
    struct rows result_rows;
    struct rectangle_prefetch *prefetches; /* two, or NULL */
};

/* Stored rows, each `stride` floats after the one before, and the panels that are to have them. */
struct packing {
    const float *from;
    size_t stride;
    size_t lanes; /* those that fill up the last panel are zeros */
    size_t depth;
    float *panels;
    size_t panel_step;
};

struct block_kernels {
    size_t width; /* of a vector */
    void (*multiply)(const struct block_product *product);

    /* A stored row is a term for the first, and a lane for the second. */
    void (*pack)(const struct packing *packing);
    void (*pack_transposed)(const struct packing *packing);

    /* For a right factor of half a vector's columns at most: puts two terms in each vector, so that
     * all lanes work. The left factor must have each pair of terms side by side. NULL if the set
     * has no such kernel. */
    void (*pair)(float *panel, size_t depth);
};

ISA_DECLARE(const struct block_kernels, block_kernels);

static inline const struct block_kernels *block_kernels(void)
{
    return &ISA_CHOSEN(block_kernels);
}

/* With a line to spare, so that neighbouring panels fall in different sets of the cache. */
static inline size_t panel_floats(size_t depth)
{
    return depth * block_kernels()->width + LINE;
}

/* Of all the panels for so many lanes. */
static inline size_t panels_floats(size_t lanes, size_t depth)
{
    return DIVIDE_UP(lanes, block_kernels()->width) * panel_floats(depth);
}

#endif
