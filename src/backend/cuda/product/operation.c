#include "backend/cuda/product/operation.h"

#include "backend/cuda/product/describe.h"

static const int64_t tensor_ids[PLAIN_TENSORS] = {
    [TENSOR_X] = 'x', [TENSOR_WEIGHT] = 'w', [TENSOR_Y] = 'y'};

/* cuDNN's names for the parts of an operation, by the tensor that it writes. */
static const struct direction {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t alpha;
    cudnnBackendAttributeName_t beta;
    cudnnBackendAttributeName_t window;
    cudnnBackendAttributeName_t x;
    cudnnBackendAttributeName_t weight;
    cudnnBackendAttributeName_t y;
} directions[PLAIN_TENSORS] = {
    [TENSOR_Y] =
        {
            .type = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            .alpha = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            .beta = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
            .window = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            .x = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            .weight = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            .y = CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
        },
    [TENSOR_X] =
        {
            .type = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            .alpha = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            .beta = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
            .window = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            .x = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            .weight = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            .y = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
        },
    [TENSOR_WEIGHT] =
        {
            .type = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            .alpha = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
            .beta = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
            .window = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
            .x = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
            .weight = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
            .y = CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
        },
};

/* cuDNN lists dimensions as N,C,H,W whatever their order in memory, which the strides give. */
static cudnnBackendDescriptor_t make_tensor(struct pool *pool, enum product_tensor tensor,
                                            struct extent extent, enum element element)
{
    const int64_t row = (int64_t)extent.width * extent.channels;

    return describe_tensor(
        pool, &(struct described_tensor){
                  .id = tensor_ids[tensor],
                  .type = describe_element(element),
                  .alignment = PRODUCT_ALIGNMENT,
                  .dimensions = {extent.samples, extent.channels, extent.height, extent.width},
                  .strides = {extent.height * row, 1, row, extent.channels}});
}

static cudnnBackendDescriptor_t make_window(struct pool *pool, const struct window *window)
{
    const cudnnDataType_t sum_type = CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t axes = 2;
    const int64_t stride[] = {window->stride[0], window->stride[1]};
    const int64_t padding[] = {window->padding[0], window->padding[1]};
    const int64_t dilation[] = {window->dilation[0], window->dilation[1]};
    const struct attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sum_type},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, padding},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, padding},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilation},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, stride},
    };

    return pool_make(pool, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes, COUNT_OF(attributes),
                     "describe the window");
}

/* cuDNN infers the groups, from the ratio of the input's channels to the filter's. */
static cudnnBackendDescriptor_t make_operation(struct pool *pool, const struct op *op,
                                               enum element element)
{
    const struct direction *direction = &directions[shape_result(op)];
    const struct extent filter = {.samples = op->out.channels,
                                  .height = op->window.size[0],
                                  .width = op->window.size[1],
                                  .channels = op->in.channels / op->groups};
    cudnnBackendDescriptor_t x = make_tensor(pool, TENSOR_X, op->in, element);
    cudnnBackendDescriptor_t weight = make_tensor(pool, TENSOR_WEIGHT, filter, element);
    cudnnBackendDescriptor_t y = make_tensor(pool, TENSOR_Y, op->out, element);
    cudnnBackendDescriptor_t window = make_window(pool, &op->window);
    const float one = 1;
    const float kept = op_has(op, ROLE_SKIP) ? 1 : 0;
    const struct attribute attributes[] = {
        attribute_link(direction->x, &x),
        attribute_link(direction->weight, &weight),
        attribute_link(direction->y, &y),
        attribute_link(direction->window, &window),
        {direction->alpha, CUDNN_TYPE_FLOAT, 1, &one},
        {direction->beta, CUDNN_TYPE_FLOAT, 1, &kept},
    };

    return pool_make(pool, direction->type, attributes, COUNT_OF(attributes),
                     "describe the convolution");
}

cudnnBackendDescriptor_t operation_graph(struct pool *pool, const struct op *op,
                                         enum element element, cudnnHandle_t handle)
{
    cudnnBackendDescriptor_t operation = make_operation(pool, op, element);

    return describe_graph(pool, &operation, 1, handle);
}

cudnnBackendDescriptor_t operation_bind(struct pool *pool, const struct call *call)
{
    return describe_memory(pool, tensor_ids, call->tensors, PLAIN_TENSORS, call->workspace);
}
