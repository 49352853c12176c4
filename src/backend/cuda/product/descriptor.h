/* cuDNN itself, and the descriptors that its graph API is made of.
 *
 * Descriptors refer to one another, so they are made in a pool and destroyed together. A pool keeps
 * its first failure and then does nothing more, so a caller checks once, after a series of calls.
 */
#ifndef STINT_BACKEND_CUDA_PRODUCT_DESCRIPTOR_H
#define STINT_BACKEND_CUDA_PRODUCT_DESCRIPTOR_H

#include "backend/cuda/library.h"
#include "backend/cuda/product/provider.h"
#include "base/memory.h"

#include <cudnn.h>

#define CUDNN_FILE "libcudnn.so.9"

/* clang-format off */
#define CUDNN_FUNCTIONS(each)                                                                      \
    each(cudnnGetVersion) each(cudnnGetErrorString) each(cudnnGetLastErrorString)                  \
    each(cudnnCreate) each(cudnnDestroy) each(cudnnSetStream)                                      \
    each(cudnnBackendCreateDescriptor) each(cudnnBackendDestroyDescriptor)                         \
    each(cudnnBackendSetAttribute) each(cudnnBackendGetAttribute)                                  \
    each(cudnnBackendFinalize) each(cudnnBackendExecute)
/* clang-format on */

/* Filled by cudnn_load(). */
extern struct cudnn {
    CUDNN_FUNCTIONS(LIBRARY_POINTER)
} cudnn;

int cudnn_load(int version[3], struct error *error);

/* `action` completes "cuDNN cannot ...". */
enum outcome cudnn_check(cudnnStatus_t status, const char *action, struct error *error);

/* One without values is left unset. */
struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
};

struct pool {
    struct error *error; /* receives the first failure */
    enum outcome outcome;
    cudnnBackendDescriptor_t *descriptors;
    size_t count;
    size_t capacity;
};

/* Refers to a descriptor, unless that is NULL. */
static inline struct attribute attribute_link(cudnnBackendAttributeName_t name,
                                              const cudnnBackendDescriptor_t *descriptor)
{
    return (struct attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, *descriptor != NULL, descriptor};
}

/* A finalized descriptor. `action` is as above. */
cudnnBackendDescriptor_t pool_make(struct pool *pool, cudnnBackendDescriptorType_t type,
                                   const struct attribute *attributes, size_t count,
                                   const char *action);

/* Reads up to `most` values, and returns how many there are: 0 after a failure. */
int64_t pool_get(struct pool *pool, cudnnBackendDescriptor_t descriptor,
                 cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                 void *values);

/* Likewise for an attribute that is made of descriptors, of the given type. */
int64_t pool_get_parts(struct pool *pool, cudnnBackendDescriptor_t descriptor,
                       cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                       int64_t most, cudnnBackendDescriptor_t *parts);

/* Destroys the descriptors, and returns the pool's outcome. */
enum outcome pool_drain(struct pool *pool);

#endif
