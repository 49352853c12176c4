/* Gathering along the middle of three axes, and its gradient. */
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

INLINE void visit_places(const struct cpu_call *call, enum op_role indexed, visitor *visit)
{
    const struct view view = *call->op->operands[ROLE_INDEX].view;
    const int64_t length = call->op->operands[indexed].view->shape.extents[1];
    const int64_t inner = view.shape.extents[2];
    const int64_t run = view.strides[2] == 0 ? inner : 1;
    int64_t picked = 0;

    for (int64_t o = 0; o < view.shape.extents[0]; o++) {
        for (int64_t c = 0; c < view.shape.extents[1]; c++) {
            for (int64_t i = 0; i < inner; i += run, picked += run) {
                const double index =
                    index_at(call->at[ROLE_INDEX], view.element,
                             o * view.strides[0] + c * view.strides[1] + i * view.strides[2]);
                const bool exists = index >= 0 && index < (double)length;

                visit(call, picked, exists ? (o * length + (int64_t)index) * inner + i : -1, run);
            }
        }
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

void cpu_gather(const struct cpu_call *call)
{
    visit_places(call, ROLE_X, copy_run);
}

VECTORISED static void scatter(const struct cpu_call *call)
{
    visit_places(call, ROLE_Y, add_run);
}

void cpu_scatter(const struct cpu_call *call)
{
    if (!call->op->adds)
        memset(call->at[ROLE_Y], 0, op_operand_bytes(call->op, ROLE_Y, PRECISION_FP32));
    scatter(call);
}
