#include "backend/cpu/onednn.h"

/* Version 2 keeps a layout in a struct, and describes an operation before it looks for an
 * implementation. Version 3 has handles, and does both at once. */
#if DNNL_VERSION_MAJOR >= 3
#define LAYOUT(held) (held)
#define LAYOUT_BY_TAG dnnl_memory_desc_create_with_tag
#define LAYOUT_BY_STRIDES dnnl_memory_desc_create_with_strides
#define LAYOUT_RELEASE(held) dnnl_memory_desc_destroy(held)
#define DESCRIBE(old_type, old_name, name, ...)                                                    \
    return dnnl_##name##_primitive_desc_create(description, engine, __VA_ARGS__)
#define THEN(...) , __VA_ARGS__
#define APPEND_SUM(steps) dnnl_post_ops_append_sum(steps, 1, 0, dnnl_data_type_undef)
#else
#define LAYOUT(held) (&(held))
#define LAYOUT_BY_TAG dnnl_memory_desc_init_by_tag
#define LAYOUT_BY_STRIDES dnnl_memory_desc_init_by_strides
#define LAYOUT_RELEASE(held) (void)(held)
#define DESCRIBE(old_type, old_name, name, ...)                                                    \
    do {                                                                                           \
        dnnl_##old_type##_desc_t operation;                                                        \
        const dnnl_status_t status = dnnl_##old_name##_desc_init(&operation, __VA_ARGS__);         \
                                                                                                   \
        return status != dnnl_success                                                              \
                   ? status                                                                        \
                   : dnnl_primitive_desc_create(description, &operation, attributes, engine, 0);   \
    } while (0)
#define THEN(...)
#define APPEND_SUM(steps) dnnl_post_ops_append_sum(steps, 1)
#endif

/* Each instruction set's value has the bits of those that it includes. */
bool onednn_uses(dnnl_cpu_isa_t instructions)
{
    return (dnnl_get_effective_cpu_isa() & instructions) == instructions;
}

/* A layout that cannot be made stays empty, and fails the description that uses it. */
static dnnl_memory_desc_t layout_of(int rank, const dnnl_dims_t extents, dnnl_data_type_t type,
                                    dnnl_format_tag_t tag)
{
    dnnl_memory_desc_t layout = {0};

    LAYOUT_BY_TAG(&layout, rank, extents, type, tag);
    return layout;
}

static dnnl_memory_desc_t activations(const struct op *op, struct extent extent,
                                      dnnl_data_type_t type, bool transposed)
{
    const dnnl_dim_t rows = (dnnl_dim_t)extent_pixels(extent);

    if (op_is_convolution(op))
        return layout_of(
            4, (dnnl_dims_t){extent.samples, extent.channels, extent.height, extent.width}, type,
            dnnl_nhwc);
    if (transposed)
        return layout_of(2, (dnnl_dims_t){extent.channels, rows}, type, dnnl_ba);
    return layout_of(2, (dnnl_dims_t){rows, extent.channels}, type, dnnl_ab);
}

/* As op.h has them if `plain`, else as oneDNN likes. */
static dnnl_memory_desc_t weights(const struct op *op, dnnl_data_type_t type, bool plain)
{
    const dnnl_dim_t inputs = op->in.channels;
    const dnnl_dim_t outputs = op->out.channels;
    const dnnl_dim_t groups = op->groups;
    const int *size = op->window.size;

    if (op->kind == OP_LINEAR)
        return layout_of(2, (dnnl_dims_t){inputs, outputs}, type, dnnl_ba);
    if (!op_is_convolution(op))
        return layout_of(2, (dnnl_dims_t){outputs, inputs}, type, dnnl_ab);
    if (groups == 1)
        return layout_of(4, (dnnl_dims_t){outputs, inputs, size[0], size[1]}, type,
                         plain ? dnnl_ohwi : dnnl_format_tag_any);
    return layout_of(5, (dnnl_dims_t){groups, outputs / groups, inputs / groups, size[0], size[1]},
                     type, plain ? dnnl_gohwi : dnnl_format_tag_any);
}

static dnnl_status_t describe_matrix_product(dnnl_primitive_desc_t *description,
                                             dnnl_engine_t engine, dnnl_primitive_attr_t attributes,
                                             onednn_layout left, onednn_layout right,
                                             onednn_layout product)
{
    DESCRIBE(matmul, matmul, matmul, left, right, NULL, product THEN(attributes));
}

static dnnl_status_t describe_convolution(dnnl_primitive_desc_t *description, dnnl_engine_t engine,
                                          dnnl_primitive_attr_t attributes, const struct op *op,
                                          onednn_layout x, onednn_layout w, onednn_layout y)
{
    const struct window *window = &op->window;
    const dnnl_dims_t stride = {window->stride[0], window->stride[1]};
    const dnnl_dims_t gaps = {window->dilation[0] - 1, window->dilation[1] - 1};
    const dnnl_dims_t padding = {window->padding[0], window->padding[1]};
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;

    if (op->kind == OP_CONVOLUTION)
        DESCRIBE(convolution, dilated_convolution_forward, convolution_forward,
                 dnnl_forward_training, direct, x, w, NULL, y, stride, gaps, padding,
                 padding THEN(attributes));
    if (op->kind == OP_CONVOLUTION_DATA)
        DESCRIBE(convolution, dilated_convolution_backward_data, convolution_backward_data, direct,
                 x, w, y, stride, gaps, padding, padding THEN(NULL, attributes));
    DESCRIBE(convolution, dilated_convolution_backward_weights, convolution_backward_weights,
             direct, x, w, NULL, y, stride, gaps, padding, padding THEN(NULL, attributes));
}

/* With a scratchpad for each thread, one primitive serves them all at once. */
static dnnl_primitive_attr_t shared_between_threads(void)
{
    dnnl_primitive_attr_t attributes = NULL;

    dnnl_primitive_attr_create(&attributes);
    dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user);
    return attributes;
}

static dnnl_status_t add_to_result(dnnl_primitive_attr_t attributes)
{
    dnnl_post_ops_t steps = NULL;
    dnnl_status_t status = dnnl_post_ops_create(&steps);

    if (status == dnnl_success)
        status = APPEND_SUM(steps);
    if (status == dnnl_success)
        status = dnnl_primitive_attr_set_post_ops(attributes, steps);
    dnnl_post_ops_destroy(steps);
    return status;
}

dnnl_status_t onednn_describe(dnnl_primitive_desc_t *description, dnnl_engine_t engine,
                              const struct op *op, enum precision precision)
{
    const bool for_weights = op->kind == OP_CONVOLUTION_WEIGHTS || op->kind == OP_LINEAR_WEIGHTS;
    const dnnl_data_type_t type = precision == PRECISION_BF16 ? dnnl_bf16 : dnnl_f32;
    dnnl_primitive_attr_t attributes = shared_between_threads();
    dnnl_memory_desc_t x = activations(op, op->in, type, false);
    dnnl_memory_desc_t y = activations(op, op->out, type, for_weights);
    dnnl_memory_desc_t w = weights(op, for_weights ? dnnl_f32 : type, false);
    dnnl_status_t status = op->adds ? add_to_result(attributes) : dnnl_success;

    if (op_is_convolution(op))
        status = describe_convolution(description, engine, attributes, op, LAYOUT(x), LAYOUT(w),
                                      LAYOUT(y));
    else if (op->kind == OP_LINEAR)
        status = describe_matrix_product(description, engine, attributes, LAYOUT(x), LAYOUT(w),
                                         LAYOUT(y));
    else if (op->kind == OP_LINEAR_DATA)
        status = describe_matrix_product(description, engine, attributes, LAYOUT(y), LAYOUT(w),
                                         LAYOUT(x));
    else if (status == dnnl_success)
        status = describe_matrix_product(description, engine, attributes, LAYOUT(y), LAYOUT(x),
                                         LAYOUT(w));

    LAYOUT_RELEASE(w);
    LAYOUT_RELEASE(y);
    LAYOUT_RELEASE(x);
    dnnl_primitive_attr_destroy(attributes);
    return status;
}

static dnnl_memory_desc_t matrix_layout(struct onednn_matrix matrix, enum precision precision)
{
    const int down = matrix.transposed ? 1 : 0;
    dnnl_memory_desc_t layout = {0};
    dnnl_dims_t extents;
    dnnl_dims_t strides;

    extents[down] = (dnnl_dim_t)matrix.rows;
    extents[1 - down] = (dnnl_dim_t)matrix.columns;
    strides[down] = (dnnl_dim_t)matrix.stride;
    strides[1 - down] = 1;
    LAYOUT_BY_STRIDES(&layout, 2, extents,
                      precision == PRECISION_BF16 && !matrix.fp32 ? dnnl_bf16 : dnnl_f32, strides);
    return layout;
}

dnnl_status_t onednn_describe_matrices(dnnl_primitive_desc_t *description, dnnl_engine_t engine,
                                       const struct onednn_matrix matrices[3],
                                       enum precision precision)
{
    dnnl_primitive_attr_t attributes = shared_between_threads();
    dnnl_memory_desc_t left = matrix_layout(matrices[0], precision);
    dnnl_memory_desc_t right = matrix_layout(matrices[1], precision);
    dnnl_memory_desc_t product = matrix_layout(matrices[2], precision);
    const dnnl_status_t status = describe_matrix_product(
        description, engine, attributes, LAYOUT(left), LAYOUT(right), LAYOUT(product));

    LAYOUT_RELEASE(product);
    LAYOUT_RELEASE(right);
    LAYOUT_RELEASE(left);
    dnnl_primitive_attr_destroy(attributes);
    return status;
}

dnnl_status_t onednn_describe_packing(dnnl_primitive_desc_t *description, dnnl_engine_t engine,
                                      const struct op *op, onednn_layout packed, bool from_packed)
{
    dnnl_primitive_attr_t attributes = shared_between_threads();
    dnnl_memory_desc_t plain = weights(op, dnnl_f32, true);
    dnnl_status_t status = dnnl_success;

    *description = NULL;
    if (!dnnl_memory_desc_equal(LAYOUT(plain), packed))
        status = dnnl_reorder_primitive_desc_create(
            description, from_packed ? packed : LAYOUT(plain), engine,
            from_packed ? LAYOUT(plain) : packed, engine, attributes);

    LAYOUT_RELEASE(plain);
    dnnl_primitive_attr_destroy(attributes);
    return status;
}

onednn_layout onednn_argument(const_dnnl_primitive_desc_t description, int argument)
{
    return dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, argument);
}
