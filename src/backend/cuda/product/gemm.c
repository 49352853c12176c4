#include "backend/cuda/product/gemm.h"

#include "base/memory.h"

enum {
    MAX_BATCH =
        65535,     /* some of cuBLASLt's kernels have the batch along a short axis of the grid */
    MAX_CALLS = 32 /* past which one launch of stint's own kernel is likely to be quicker */
};

enum {
    AXIS_P,
    AXIS_Q,
    AXIS_ROWS,
    AXIS_COLUMNS
};

static const enum op_role roles[GEMM_OPERANDS] = {
    [GEMM_A] = ROLE_ARGUMENT + 1, [GEMM_B] = ROLE_ARGUMENT, [GEMM_D] = ROLE_Y};

static int64_t stride_of(const struct view *view, int axis)
{
    return view->shape.extents[axis] > 1 ? view->strides[axis] : 0;
}

/* cuBLASLt needs one axis dense, and the other's stride to be large enough that lines stay apart.
 */
static bool lay_along(struct gemm_matrix *matrix, const struct view *view, int dense, int other)
{
    matrix->transposed = dense == AXIS_ROWS;
    matrix->rows = view->shape.extents[dense];
    matrix->columns = view->shape.extents[other];
    matrix->leading = matrix->columns > 1 ? view->strides[other] : matrix->rows;
    return (matrix->rows == 1 || view->strides[dense] == 1) && matrix->leading >= matrix->rows &&
           MAX_OF(matrix->leading, matrix->columns) <= INT32_MAX;
}

static bool batches_merge(const struct op *op)
{
    for (enum gemm_operand operand = 0; operand < GEMM_OPERANDS; operand++) {
        const struct view *view = op->operands[roles[operand]].view;

        if (stride_of(view, AXIS_P) != stride_of(view, AXIS_Q) * view->shape.extents[AXIS_Q])
            return false;
    }
    return true;
}

/* It bears on the choice of plan, and so on the bits. Tensors begin at multiples of OP_ALIGNMENT,
 * so where the memory plan puts them does not enter into it. */
static uint32_t alignment_of(const struct operand *operand, const struct gemm_matrix *matrix)
{
    const size_t bytes = element_bytes(matrix->element);
    const bool loose = operand->space != SPACE_SCRATCH && operand->space != SPACE_STATE &&
                       operand->space != SPACE_GATHERED && operand->space != SPACE_RESULT;
    const size_t steps = operand->offset | (size_t)matrix->batch_stride * bytes |
                         (size_t)matrix->call_stride * bytes | GEMM_ALIGNMENT;

    return (uint32_t)(loose ? bytes : steps & -steps);
}

struct gemm gemm_of_matmul(const struct op *op)
{
    const int64_t *extents = op->operands[ROLE_Y].view->shape.extents;
    const int64_t products = extents[AXIS_P] * extents[AXIS_Q];
    const bool merged = products <= MAX_BATCH && batches_merge(op);
    const int batch_axis = merged || extents[AXIS_Q] > extents[AXIS_P] ? AXIS_Q : AXIS_P;
    const int call_axis = batch_axis == AXIS_Q ? AXIS_P : AXIS_Q;
    const int64_t calls = merged ? 1 : extents[call_axis];

    if (calls > MAX_CALLS || products / calls > MAX_BATCH)
        return (struct gemm){0};

    struct gemm gemm = {.batch = (int32_t)(products / calls), .calls = (int)calls};

    for (enum gemm_operand index = 0; index < GEMM_OPERANDS; index++) {
        const struct operand *operand = &op->operands[roles[index]];
        const struct view *view = operand->view;
        struct gemm_matrix *matrix = &gemm.matrices[index];

        matrix->element = view->element;
        matrix->batch_stride = stride_of(view, batch_axis);
        matrix->call_stride = merged ? 0 : stride_of(view, call_axis);
        matrix->alignment = alignment_of(operand, matrix);
        if (matrix->batch_stride < 0 || matrix->call_stride < 0 ||
            !(lay_along(matrix, view, AXIS_COLUMNS, AXIS_ROWS) ||
              lay_along(matrix, view, AXIS_ROWS, AXIS_COLUMNS)))
            return (struct gemm){0};
    }
    return gemm;
}

size_t gemm_span(const struct gemm *gemm, enum gemm_operand operand)
{
    const struct gemm_matrix *matrix = &gemm->matrices[operand];

    return (size_t)((gemm->calls - 1) * matrix->call_stride +
                    (gemm->batch - 1) * matrix->batch_stride +
                    (matrix->columns - 1) * matrix->leading + matrix->rows);
}
