/* A product goes block by block. The right factor's block is packed, and stays in the second cache.
 * The left factor is read where it lies, unless it is transposed. */
#include "backend/cpu/matrix.h"

#include "backend/cpu/block.h"
#include "backend/cpu/pieces.h"

enum {
    PACKED_ROWS = 768,      /* of a transposed left factor, at a time */
    MAX_STREAMED = 1024,    /* rows and columns together */
    MIN_PART_DEPTH = 512,   /* terms */
    MIN_CELL_WORK = 1 << 17 /* multiply-adds */
};

_Static_assert((size_t)(PACKED_ROWS + BLOCK_COLUMNS) * (BLOCK_DEPTH + 4) * sizeof(float) <=
                   MATRIX_WORK_BYTES,
               "the work space holds the panels of both factors");

/* What is left of a factor from this row and column on, as the product sees it. */
static struct factor factor_from(struct factor factor, size_t row, size_t column)
{
    factor.values +=
        factor.transposed ? column * factor.stride + row : row * factor.stride + column;
    return factor;
}

/* Some of a product's rows, columns and terms. */
static struct matrix_product portion_of(const struct matrix_product *product, struct range rows,
                                        struct range columns, struct range terms)
{
    return (struct matrix_product){
        .rows = MIN_OF(rows.count, product->rows - rows.first),
        .columns = MIN_OF(columns.count, product->columns - columns.first),
        .depth = MIN_OF(terms.count, product->depth - terms.first),
        .left = factor_from(product->left, rows.first, terms.first),
        .right = factor_from(product->right, terms.first, columns.first),
        .result = product->result + rows.first * product->stride + columns.first,
        .stride = product->stride,
        .add = product->add || terms.first > 0,
    };
}

/* Whether a block does little work for what it packs, as in the gradient of a narrow layer's
 * weights. Then the next one must fit the cache beside it. */
static bool streams(const struct matrix_product *product)
{
    return product->left.transposed && product->rows + product->columns <= MAX_STREAMED;
}

/* The sizes of a product's blocks, and which of them is next. */
struct walk {
    const struct matrix_product *product;
    struct range rows, terms, columns;
};

static bool walk_on(struct walk *walk)
{
    const struct matrix_product *product = walk->product;

    if ((walk->columns.first += walk->columns.count) < product->columns)
        return true;
    walk->columns.first = 0;
    if ((walk->terms.first += walk->terms.count) < product->depth)
        return true;
    walk->terms.first = 0;
    return (walk->rows.first += walk->rows.count) < product->rows;
}

static struct rectangle_prefetch prefetch_of(struct factor factor, size_t rows, size_t columns,
                                             size_t turns)
{
    return prefetch_rectangle(factor.values, factor.transposed ? columns : rows,
                              factor.transposed ? rows : columns, factor.stride, turns);
}

/* While a block is multiplied, what the next one will pack is fetched. Returns whether there is
 * any. */
static bool foresee(const struct matrix_product *block, struct walk walk,
                    struct rectangle_prefetch prefetches[2])
{
    enum {
        MAX_ROWS = 2048, /* with more, it would be evicted again before its time */
        TURN_WORK = 8 * 3 * 16
    };

    if (block->rows > MAX_ROWS || !walk_on(&walk))
        return false;

    const struct matrix_product next =
        portion_of(walk.product, walk.rows, walk.columns, walk.terms);
    const size_t turns =
        block->rows * DIVIDE_UP(block->columns, block_kernels()->width) * block->depth / TURN_WORK;
    const bool packs_left = streams(walk.product) && walk.columns.first == 0;

    prefetches[0] = prefetch_of(next.right, next.depth, next.columns, turns);
    prefetches[1] = packs_left ? prefetch_of(next.left, next.rows, next.depth, turns)
                               : (struct rectangle_prefetch){0};
    return true;
}

static void pack(struct factor factor, bool transposed, size_t lanes, size_t depth, float *panels)
{
    struct packing packing = {factor.values, factor.stride, lanes,
                              depth,         NULL,          panel_floats(depth)};

    packing.panels = panels;
    (transposed ? block_kernels()->pack_transposed : block_kernels()->pack)(&packing);
}

void matrix_multiply(const struct matrix_product *product, void *work)
{
    const bool turned = product->left.transposed;
    const size_t width = block_kernels()->width;
    struct walk walk = {
        product,
        .rows.count = turned ? block_size(product->rows, PACKED_ROWS, LINE) : product->rows,
        .terms.count = block_size(product->depth, BLOCK_DEPTH, 1),
        .columns.count = block_size(product->columns, BLOCK_COLUMNS, 3 * width),
    };
    float *right = work;
    float *left = right + panels_floats(BLOCK_COLUMNS, BLOCK_DEPTH);
    ptrdiff_t terms[BLOCK_DEPTH];

    for (size_t k = 0; k < walk.terms.count; k++)
        terms[k] = (ptrdiff_t)(turned ? k * width : k);
    do {
        const struct matrix_product block =
            portion_of(product, walk.rows, walk.columns, walk.terms);
        struct rectangle_prefetch prefetches[2];

        if (turned && walk.columns.first == 0)
            pack(block.left, false, block.rows, block.depth, left);
        pack(block.right, block.right.transposed, block.columns, block.depth, right);
        block_kernels()->multiply(&(struct block_product){
            .rows = block.rows,
            .columns = block.columns,
            .depth = block.depth,
            .turned = turned,
            .add = block.add,
            .panels = turned ? left : right,
            .panel_step = panel_floats(block.depth),
            .other = turned ? right : block.left.values,
            .terms = terms,
            .other_rows.stride = turned ? panel_floats(block.depth) : block.left.stride,
            .result = block.result,
            .result_rows.stride = block.stride,
            .prefetches = foresee(&block, walk, prefetches) ? prefetches : NULL,
        });
    } while (walk_on(&walk));
}

/* Only the gradient of a layer's weights has many terms for a small result. */
static size_t parts_of(const struct matrix_product *product)
{
    return product->left.transposed
               ? parts_of_product(product->rows * product->columns, product->depth, MIN_PART_DEPTH)
               : 1;
}

struct room matrix_room(const struct matrix_product *product)
{
    return (struct room){MATRIX_WORK_BYTES,
                         parts_bytes(parts_of(product), product->rows * product->columns)};
}

struct sharing {
    const struct matrix_product *product;
    struct parts parts;
    struct grid grid;
};

static void multiply_cell(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct sharing *sharing = context;
    const struct grid grid = sharing->grid;
    const size_t part = piece / (grid.down * grid.across);
    struct matrix_product whole = *sharing->product;

    whole.result = part_at(sharing->parts, part);
    struct matrix_product cell =
        portion_of(&whole,
                   range_share(whole.rows, whole.left.transposed ? LINE : LINE / 2, grid.down,
                               piece / grid.across % grid.down),
                   range_share(whole.columns, LINE, grid.across, piece % grid.across),
                   range_share(whole.depth, 1, sharing->parts.count, part));

    cell.add = whole.add && part == 0;
    matrix_multiply(&cell, call->work);
}

void matrix_share(const struct cpu_call *call, const struct matrix_product *product)
{
    const size_t floats = product->rows * product->columns;
    const struct parts parts = {parts_of(product), floats, product->result, call->shared};
    const size_t cells = DIVIDE_UP(floats * product->depth / parts.count, MIN_CELL_WORK);
    const struct grid most = {MIN_OF(DIVIDE_UP(product->rows, LINE), cells),
                              MIN_OF(DIVIDE_UP(product->columns, LINE), cells)};
    const struct sharing sharing = {
        product, parts, cpu_grid(call, parts.count, most, product->rows, product->columns)};

    cpu_each_piece(call, parts.count * sharing.grid.down * sharing.grid.across, multiply_cell,
                   &sharing);
    cpu_join(call, parts);
}
