#include "backend/cuda/product/describe.h"

cudnnDataType_t describe_element(enum element element)
{
    static const cudnnDataType_t types[] = {[ELEMENT_F32] = CUDNN_DATA_FLOAT,
                                            [ELEMENT_BF16] = CUDNN_DATA_BFLOAT16,
                                            [ELEMENT_F16] = CUDNN_DATA_HALF};

    return types[element];
}

cudnnBackendDescriptor_t describe_tensor(struct pool *pool, const struct described_tensor *tensor)
{
    const bool yes = true;
    const struct attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &tensor->id},
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &tensor->type},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &tensor->alignment},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, DESCRIBED_RANK, tensor->dimensions},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, DESCRIBED_RANK, tensor->strides},
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, tensor->home == HOME_NONE, &yes},
        {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, tensor->home == HOME_HOST, &yes},
    };

    return pool_make(pool, CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes, COUNT_OF(attributes),
                     "describe a tensor");
}

cudnnBackendDescriptor_t describe_graph(struct pool *pool,
                                        const cudnnBackendDescriptor_t *operations, int count,
                                        cudnnHandle_t handle)
{
    const struct attribute attributes[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, operations},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle != NULL, &handle},
    };

    return pool_make(pool, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, attributes,
                     COUNT_OF(attributes), "make the graph");
}

cudnnBackendDescriptor_t describe_memory(struct pool *pool, const int64_t *ids, void *const *memory,
                                         int count, void *workspace)
{
    const struct attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, memory},
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids},
    };

    return pool_make(pool, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes, COUNT_OF(attributes),
                     "bind the tensors");
}
