/* Batches of matrix products. */
#include "backend/cpu/matmul.h"

#include "backend/cpu/matrix.h"
#include "backend/cpu/prefetch.h"
#include "backend/cpu/tile.h"

/* A strip of the left factor meets a panel of the right in 24 of AVX-512's registers. */
enum {
    WIDTH = 16,
    STRIP = 6,
    PANEL = 4 * WIDTH,
    MAX_DEPTH = 128,
    MAX_ROWS = 64 * STRIP,
    MAX_FETCHED = 64 << 10 /* bytes of a matrix */
};

struct work {
    float panel[MAX_DEPTH][PANEL];
    float strip[STRIP * MAX_DEPTH];
    float sums[MAX_ROWS][PANEL];

    /* Small products would wait for memory, so the next one's matrices are fetched strip by strip.
     */
    struct prefetch next[3];
    size_t shares[3];
};

static int64_t matrix_count(const struct op *op)
{
    return shape_span(&op->operands[ROLE_Y].view->shape, 0, 2);
}

/* Matrices are counted through both outer axes. */
static struct tile matrix_of(const struct cpu_call *call, enum op_role role, int64_t index)
{
    const struct view *view = call->op->operands[role].view;
    const int64_t *extents = view->shape.extents;
    const int64_t first =
        index / extents[1] * view->strides[0] + index % extents[1] * view->strides[1];

    return (struct tile){element_address(call->at[role], view->element, first),
                         view->element,
                         extents[2],
                         extents[3],
                         view->strides[2],
                         view->strides[3]};
}

/* Of at most `rows` by `columns`. */
INLINE struct tile part_of(struct tile tile, int64_t row, int64_t column, int64_t rows,
                           int64_t columns)
{
    tile.first = element_address(tile.first, tile.element,
                                 row * tile.row_stride + column * tile.column_stride);
    tile.rows = MIN_OF(rows, tile.rows - row);
    tile.columns = MIN_OF(columns, tile.columns - column);
    return tile;
}

/* `left` is fp32. If it has too few rows, its last stands in for the others. */
INLINE void multiply_strip(const struct tile *left, const float *panel, float *result, bool add,
                           int vectors)
{
    const float *rows[STRIP];
    float sums[STRIP][PANEL / WIDTH][WIDTH];

    UNROLLED
    for (int r = 0; r < STRIP; r++) {
        rows[r] = (const float *)left->first + MIN_OF(r, left->rows - 1) * left->row_stride;
        UNROLLED
        for (int v = 0; v < vectors; v++) {
#pragma omp simd
            for (int i = 0; i < WIDTH; i++)
                sums[r][v][i] = 0;
        }
    }

    for (int64_t k = 0; k < left->columns; k++, panel += PANEL) {
        UNROLLED
        for (int r = 0; r < STRIP; r++) {
            const float value = rows[r][k * left->column_stride];

            UNROLLED
            for (int v = 0; v < vectors; v++) {
#pragma omp simd
                for (int i = 0; i < WIDTH; i++)
                    sums[r][v][i] += value * panel[v * WIDTH + i];
            }
        }
    }

    UNROLLED
    for (int r = 0; r < STRIP; r++) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            float *to = result + r * PANEL + v * WIDTH;

#pragma omp simd
            for (int i = 0; i < WIDTH; i++)
                to[i] = sums[r][v][i] + pick(add, to[i], 0);
        }
    }
}

/* Into the work's sums, with the panel that is there. */
VECTORISED static void multiply_block(struct tile left, int64_t columns, bool add,
                                      struct work *work)
{
    for (int64_t row = 0; row < left.rows; row += STRIP) {
        struct tile strip = part_of(left, row, 0, STRIP, MAX_DEPTH);

        if (strip.element != ELEMENT_F32) {
            tile_load(&strip, work->strip, MAX_DEPTH);
            strip =
                (struct tile){work->strip, ELEMENT_F32, strip.rows, strip.columns, MAX_DEPTH, 1};
        }

        for (size_t i = 0; i < COUNT_OF(work->next); i++)
            prefetch_next(&work->next[i], work->shares[i]);

        if (columns <= WIDTH)
            multiply_strip(&strip, work->panel[0], work->sums[row], add, 1);
        else if (columns <= 2 * WIDTH)
            multiply_strip(&strip, work->panel[0], work->sums[row], add, 2);
        else if (columns <= 3 * WIDTH)
            multiply_strip(&strip, work->panel[0], work->sums[row], add, 3);
        else
            multiply_strip(&strip, work->panel[0], work->sums[row], add, 4);
    }
}

/* Of no more rows than the work has sums for. */
static void multiply(struct tile left, struct tile right, struct tile result, struct work *work)
{
    for (int64_t column = 0; column < result.columns; column += PANEL) {
        const struct tile block = part_of(result, 0, column, MAX_ROWS, PANEL);

        for (int64_t k = 0; k < left.columns; k += MAX_DEPTH) {
            const struct tile panel = part_of(right, k, column, MAX_DEPTH, PANEL);

            tile_load(&panel, work->panel[0], PANEL);
            multiply_block(part_of(left, 0, k, MAX_ROWS, MAX_DEPTH), block.columns, k > 0, work);
        }
        tile_store(&block, work->sums[0], PANEL);
    }
}

/* Nothing, unless the matrix is small and without gaps. */
static struct prefetch prefetch_of(struct tile matrix)
{
    const size_t bytes = (size_t)(matrix.rows * matrix.columns) * element_bytes(matrix.element);
    const bool dense = (matrix.column_stride == 1 && matrix.row_stride == matrix.columns) ||
                       (matrix.row_stride == 1 && matrix.column_stride == matrix.rows);

    return (struct prefetch){
        matrix.first, dense && bytes <= MAX_FETCHED ? DIVIDE_UP(bytes, LINE * sizeof(float)) : 0};
}

static int64_t units_of_matrix(const struct op *op)
{
    return DIVIDE_UP(op->operands[ROLE_Y].view->shape.extents[2], MAX_ROWS);
}

struct cut matmul_cut(const struct op *op)
{
    const int64_t *extents = op->operands[ROLE_Y].view->shape.extents;
    const int64_t depth = op->operands[ROLE_ARGUMENT].view->shape.extents[3];

    return (struct cut){
        (size_t)(matrix_count(op) * units_of_matrix(op)),
        (size_t)(MIN_OF(extents[2], MAX_ROWS) * extents[3] * DIVIDE_UP(depth, WIDTH))};
}

/* What a unit takes of a factor or of the result. */
static struct tile unit_of(const struct cpu_call *call, enum op_role role, size_t unit)
{
    const int64_t each = units_of_matrix(call->op);
    const struct tile matrix = matrix_of(call, role, (int64_t)unit / each);

    return role == ROLE_ARGUMENT + 1
               ? matrix
               : part_of(matrix, (int64_t)unit % each * MAX_ROWS, 0, MAX_ROWS, matrix.columns);
}

struct room matmul_room(const struct op *op)
{
    (void)op;
    return (struct room){sizeof(struct work)};
}

void matmul_run(const struct cpu_call *call)
{
    static const enum op_role roles[] = {ROLE_ARGUMENT, ROLE_ARGUMENT + 1, ROLE_Y};
    const int64_t *extents = call->op->operands[ROLE_Y].view->shape.extents;
    const size_t strips =
        (size_t)(DIVIDE_UP(MIN_OF(extents[2], MAX_ROWS), STRIP) * DIVIDE_UP(extents[3], PANEL));
    struct work *work = call->work;

    /* Columns past a panel's end are multiplied too, and stray subnormal numbers would be slow. */
    memset(work->panel, 0, sizeof work->panel);
    for (size_t i = call->first; i < call->end; i++) {
        for (size_t j = 0; j < COUNT_OF(roles); j++) {
            work->next[j] = prefetch_of(unit_of(call, roles[j], MIN_OF(i + 1, call->end - 1)));
            work->shares[j] = DIVIDE_UP(work->next[j].lines, strips);
        }
        multiply(unit_of(call, ROLE_ARGUMENT, i), unit_of(call, ROLE_ARGUMENT + 1, i),
                 unit_of(call, ROLE_Y, i), work);
    }
}

static bool has_rows_or_columns(const struct view *view)
{
    return MIN_OF(view->strides[2], view->strides[3]) == 1;
}

bool matmul_packed_suits(const struct op *op)
{
    const int64_t *extents = op->operands[ROLE_ARGUMENT + 1].view->shape.extents;
    const bool large = MIN_OF(extents[2], extents[3]) > MAX_DEPTH;

    return has_rows_or_columns(op->operands[ROLE_ARGUMENT].view) &&
           has_rows_or_columns(op->operands[ROLE_ARGUMENT + 1].view) &&
           (large || cpu_isa() != ISA_AVX512);
}

struct room matmul_packed_room(const struct op *op)
{
    (void)op;
    return (struct room){MATRIX_WORK_BYTES};
}

static struct factor factor_of(struct tile tile)
{
    const bool transposed = tile.column_stride != 1;

    return (struct factor){tile.first, (size_t)(transposed ? tile.column_stride : tile.row_stride),
                           transposed};
}

void matmul_packed_run(const struct cpu_call *call)
{
    for (size_t i = call->first; i < call->end; i++) {
        const struct tile left = unit_of(call, ROLE_ARGUMENT, i);
        const struct tile result = unit_of(call, ROLE_Y, i);
        const struct matrix_product product = {
            .rows = (size_t)result.rows,
            .columns = (size_t)result.columns,
            .depth = (size_t)left.columns,
            .left = factor_of(left),
            .right = factor_of(unit_of(call, ROLE_ARGUMENT + 1, i)),
            .result = result.first,
            .stride = (size_t)result.columns,
        };

        matrix_multiply(&product, call->work);
    }
}
