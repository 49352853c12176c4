#include "backend/cuda/product/shape.h"

#include "backend/backend.h"
#include "backend/cuda/product/gemm.h"
#include "backend/cuda/product/sdpa.h"
#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum product_tensor shape_result(const struct op *op)
{
    if (op->kind == OP_CONVOLUTION || op->kind == OP_LINEAR || op->kind == OP_MATMUL)
        return TENSOR_Y;
    return op->kind == OP_CONVOLUTION_DATA || op->kind == OP_LINEAR_DATA ? TENSOR_X : TENSOR_WEIGHT;
}

static struct shape_key matmul_key(const struct op *op, enum precision precision)
{
    const struct gemm gemm = gemm_of_matmul(op);
    struct shape_key key;
    int used = snprintf(key.text, sizeof key.text, "matmul %s %d times %" PRId32,
                        precision_name(precision), gemm.calls, gemm.batch);

    for (enum gemm_operand operand = 0; operand < GEMM_OPERANDS; operand++) {
        const struct gemm_matrix *matrix = &gemm.matrices[operand];

        used +=
            snprintf(key.text + used, sizeof key.text - (size_t)used,
                     ", %" PRId64 "x%" PRId64 "%s strides %" PRId64 " %" PRId64 " %" PRId64
                     " aligned %" PRIu32,
                     matrix->rows, matrix->columns, matrix->transposed ? " transposed" : "",
                     matrix->leading, matrix->batch_stride, matrix->call_stride, matrix->alignment);
    }
    return key;
}

static struct shape_key sdpa_key(const struct op *op, enum precision precision)
{
    const struct sdpa sdpa = sdpa_of(op);
    struct shape_key key;
    int used =
        snprintf(key.text, sizeof key.text,
                 "fused%s attention %s %s %" PRId64 "x%" PRId64 "x%" PRId64 "x%" PRId64
                 " groups %" PRId64 " strides",
                 sdpa.causal ? " causal" : "", sdpa.back ? "dx" : "y", precision_name(precision),
                 sdpa.samples, sdpa.tokens, sdpa.heads, sdpa.depth, sdpa.groups);

    for (enum product_tensor tensor = TENSOR_QUERIES; tensor <= TENSOR_VALUES; tensor++)
        for (int axis = 0; axis < SDPA_AXES; axis++)
            used += snprintf(key.text + used, sizeof key.text - (size_t)used, " %" PRId64,
                             sdpa.strides[tensor][axis]);
    if (op_has(op, ROLE_DX))
        snprintf(key.text + used, sizeof key.text - (size_t)used, " packed");
    return key;
}

static struct shape_key plain_key(const struct op *op, enum precision precision)
{
    static const char *const results[] = {
        [TENSOR_X] = "dx", [TENSOR_WEIGHT] = "dweight", [TENSOR_Y] = "y"};
    const char *result = results[shape_result(op)];
    const struct window window = op->window;
    struct shape_key key;

    if (op->kind == OP_MATMUL)
        return matmul_key(op, precision);
    if (op->heads > 0) {
        snprintf(key.text, sizeof key.text, "attention %s %s %d of %dx%d to %d", result,
                 precision_name(precision), shape_batch(op), op->in.width, op->in.channels,
                 op->out.channels);
        return key;
    }
    if (!op_is_convolution(op)) {
        snprintf(key.text, sizeof key.text, "linear %s %s %zux%d to %d", result,
                 precision_name(precision), extent_pixels(op->in), op->in.channels,
                 op->out.channels);
        return key;
    }

    snprintf(key.text, sizeof key.text,
             "convolution %s %s %dx%dx%dx%d to %d size %dx%d stride %dx%d padding %dx%d "
             "dilation %dx%d groups %d",
             result, precision_name(precision), op->in.samples, op->in.height, op->in.width,
             op->in.channels, op->out.channels, window.size[0], window.size[1], window.stride[0],
             window.stride[1], window.padding[0], window.padding[1], window.dilation[0],
             window.dilation[1], op->groups);
    return key;
}

struct shape_key shape_key(const struct op *op, enum precision precision)
{
    if (shape_is_attention(op))
        return sdpa_key(op, precision);

    struct shape_key key = plain_key(op, precision);
    const size_t used = strlen(key.text);

    snprintf(key.text + used, sizeof key.text - used, "%s%s%s",
             op_has(op, ROLE_BIAS) ? " with bias" : "", op_has(op, ROLE_SKIP) ? " with skip" : "",
             op_has(op, ROLE_GATED) ? " with gelu" : "");
    return key;
}

static struct operand_form matmul_tensor(const struct op *op, enum product_tensor tensor)
{
    static const enum gemm_operand operands[] = {
        [TENSOR_X] = GEMM_B, [TENSOR_WEIGHT] = GEMM_A, [TENSOR_Y] = GEMM_D};
    const struct gemm gemm = gemm_of_matmul(op);

    return (struct operand_form){gemm.matrices[operands[tensor]].element,
                                 gemm_span(&gemm, operands[tensor])};
}

struct operand_form shape_tensor(const struct op *op, enum product_tensor tensor,
                                 enum precision precision)
{
    static const enum op_role roles[] = {
        [TENSOR_X] = ROLE_X,       [TENSOR_WEIGHT] = ROLE_WEIGHT, [TENSOR_Y] = ROLE_Y,
        [TENSOR_BIAS] = ROLE_BIAS, [TENSOR_SKIP] = ROLE_SKIP,     [TENSOR_GATED] = ROLE_GATED};

    if (shape_is_attention(op)) {
        const struct sdpa sdpa = sdpa_of(op);

        return (struct operand_form){tensor == TENSOR_SAVED ? ELEMENT_F32
                                                            : precision_element(precision),
                                     sdpa_has(&sdpa, tensor) ? sdpa_span(&sdpa, tensor) : 0};
    }
    if (tensor >= TENSOR_QUERIES || (tensor >= PLAIN_TENSORS && !op_has(op, roles[tensor])))
        return (struct operand_form){ELEMENT_F32, 0};
    if (op->kind == OP_MATMUL)
        return matmul_tensor(op, tensor);

    struct operand_form form = op_operand_form(op, roles[tensor], precision);
    const enum product_tensor wide = op->heads > 0 ? TENSOR_Y : TENSOR_WEIGHT;

    if (tensor == TENSOR_WEIGHT)
        form.count *= (size_t)shape_batch(op);
    form.element =
        tensor == wide && tensor == shape_result(op) ? ELEMENT_F32 : precision_element(precision);
    return form;
}

size_t shape_bytes(const struct op *op, enum product_tensor tensor, enum precision precision)
{
    const struct operand_form form = shape_tensor(op, tensor, precision);

    return ROUND_UP(form.count * element_bytes(form.element), OP_ALIGNMENT);
}

size_t shape_workspace_limit(const struct op *op, enum precision precision)
{
    size_t limit = SHAPE_MIN_WORKSPACE;

    if (shape_is_attention(op)) {
        const struct sdpa sdpa = sdpa_of(op);

        return limit + sdpa_workspace(&sdpa);
    }

    /* cuDNN's best engines may copy every tensor, to pad its channels or to transpose it. */
    if (op_is_convolution(op))
        for (enum product_tensor tensor = 0; tensor < PLAIN_TENSORS; tensor++)
            limit += 2 * shape_bytes(op, tensor, precision);
    return limit;
}
