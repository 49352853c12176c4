/* Gathering along the middle of three axes, and its gradient. */
#include "backend/cpu/pieces.h"
#include "backend/cpu/prefetch.h"
#include "backend/cpu/tile.h"

#include <math.h>

enum {
    RUN = 512 /* elements that are converted at a time */
};

/* Calls for `count` neighbours in the operand that has INDEX's extents, from `picked` on, and as
 * many in the other from `place` on. `place` is -1 if INDEX names none. */
typedef void visitor(const struct cpu_call *call, int64_t picked, int64_t place, int64_t count);

/* As a double, which holds any 32-bit index. */
INLINE double index_at(const void *indices, enum element element, int64_t at)
{
    const struct tile tile = tile_of_run(indices, element, at, 1);
    float spare;

    if (element == ELEMENT_I32)
        return *(const int32_t *)tile.first;
    return *tile_floats(tile, &spare);
}

/* Rows are counted through INDEX's two outer axes. */
INLINE void visit_places(const struct cpu_call *call, enum op_role indexed, struct range rows,
                         struct range columns, visitor *visit)
{
    const struct view view = *call->op->operands[ROLE_INDEX].view;
    const int64_t length = call->op->operands[indexed].view->shape.extents[1];
    const int64_t inner = view.shape.extents[2];
    const int64_t run = view.strides[2] == 0 ? (int64_t)columns.count : 1;
    int64_t o = (int64_t)rows.first / view.shape.extents[1];
    int64_t c = (int64_t)rows.first % view.shape.extents[1];

    for (int64_t row = (int64_t)rows.first; row < (int64_t)(rows.first + rows.count); row++) {
        for (int64_t i = (int64_t)columns.first; i < (int64_t)(columns.first + columns.count);
             i += run) {
            const double index =
                index_at(call->at[ROLE_INDEX], view.element,
                         o * view.strides[0] + c * view.strides[1] + i * view.strides[2]);
            const bool exists = index >= 0 && index < (double)length;

            visit(call, row * inner + i, exists ? (o * length + (int64_t)index) * inner + i : -1,
                  run);
        }
        c = c + 1 < view.shape.extents[1] ? c + 1 : 0;
        o += c == 0;
    }
}

INLINE void copy_run(const struct cpu_call *call, int64_t picked, int64_t place, int64_t count)
{
    const enum element element = call->op->operands[ROLE_X].view->element;
    void *to = element_address(call->at[ROLE_Y], element, picked);

    if (place < 0)
        tile_store(&(struct tile){to, element, count, 1, 1, 1}, &(float){NAN}, 0);
    else if (count == 1 && element == ELEMENT_F32)
        *(float *)to = ((const float *)call->at[ROLE_X])[place];
    else
        memcpy(to, element_address(call->at[ROLE_X], element, place),
               (size_t)count * element_bytes(element));
}

INLINE void add_run(const struct cpu_call *call, int64_t picked, int64_t place, int64_t count)
{
    const enum element element = call->op->operands[ROLE_X].view->element;
    float spare[RUN];

    for (int64_t first = 0; place >= 0 && first < count; first += RUN) {
        const int64_t width = MIN_OF(RUN, count - first);
        const float *x =
            tile_floats(tile_of_run(call->at[ROLE_X], element, picked + first, width), spare);
        float *y = (float *)call->at[ROLE_Y] + place + first;

#pragma omp simd
        for (int64_t i = 0; i < width; i++)
            y[i] += x[i];
    }
}

struct cut cpu_gather_cut(const struct op *op)
{
    const struct shape *shape = &op->operands[ROLE_INDEX].view->shape;

    return (struct cut){(size_t)shape_span(shape, 0, 2), (size_t)shape->extents[2]};
}

void cpu_gather(const struct cpu_call *call)
{
    visit_places(call, ROLE_X, (struct range){call->first, call->end - call->first},
                 (struct range){0, cpu_gather_cut(call->op).unit_size}, copy_run);
}

/* Each sum stays with one thread: those of some outer places, and of some columns. */
VECTORISED static void scatter_cell(const struct cpu_call *call, const void *context, size_t piece)
{
    const struct grid *grid = context;
    const int64_t *extents = call->op->operands[ROLE_INDEX].view->shape.extents;
    const struct range outer = range_share((size_t)extents[0], 1, grid->down, piece / grid->across);

    visit_places(call, ROLE_Y, (struct range){outer.first * extents[1], outer.count * extents[1]},
                 range_share((size_t)extents[2], LINE, grid->across, piece % grid->across),
                 add_run);
}

void cpu_scatter(const struct cpu_call *call)
{
    const int64_t *extents = call->op->operands[ROLE_INDEX].view->shape.extents;
    const size_t pieces =
        MIN_OF(cpu_piece_count(call, cpu_gather_cut(call->op)), (size_t)call->team.size);
    struct grid grid = {MIN_OF(pieces, (size_t)extents[0])};

    grid.across = MIN_OF(pieces / grid.down, DIVIDE_UP((size_t)extents[2], LINE));
    if (!call->op->adds)
        cpu_clear(call, call->at[ROLE_Y], op_operand_form(call->op, ROLE_Y, PRECISION_FP32).count);
    cpu_each_piece(call, grid.down * grid.across, scatter_cell, &grid);
}
