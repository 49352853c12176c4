#include "backend/cuda/product/descriptor.h"

#include <stdlib.h>

/* The first that builds plans without being given a handle. */
#define OLDEST_VERSION 90800

struct cudnn cudnn;

int cudnn_load(int version[3], struct error *error)
{
    static const char *const version_name[] = {"cudnnGetVersion", NULL};
    static const char *const names[] = {CUDNN_FUNCTIONS(LIBRARY_NAME) NULL};
    __typeof__(cudnnGetVersion) *get_version;

    if (library_load(CUDNN_FILE, version_name, &get_version, error) != 0)
        return -1;

    const int number = (int)get_version();

    version[0] = number / 10000;
    version[1] = number / 100 % 100;
    version[2] = number % 100;
    if (number < OLDEST_VERSION)
        return error_input(error,
                           "%s is cuDNN %d.%d.%d, but training on a GPU needs %d.%d or later; load "
                           "a newer module, or put a newer cuDNN first in LD_LIBRARY_PATH",
                           CUDNN_FILE, version[0], version[1], version[2], OLDEST_VERSION / 10000,
                           OLDEST_VERSION / 100 % 100);
    return library_load(CUDNN_FILE, names, &cudnn, error);
}

enum outcome cudnn_check(cudnnStatus_t status, const char *action, struct error *error)
{
    char detail[512] = "";

    if (status == CUDNN_STATUS_SUCCESS)
        return OUTCOME_DONE;

    cudnn.cudnnGetLastErrorString(detail, sizeof detail);
    error_describe(error, STINT_FAILED, "cuDNN cannot %s: %s", action,
                   cudnn.cudnnGetErrorString(status));
    if (detail[0])
        error_append(error, " (%s)", detail);

    /* These come of the machine's state, and say nothing about the engine. */
    if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
        status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
        status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED ||
        CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_EXECUTION_FAILED)
        return OUTCOME_FAILED;
    return OUTCOME_REFUSED;
}

static bool is_sound(const struct pool *pool)
{
    return pool->outcome == OUTCOME_DONE;
}

static void record(struct pool *pool, cudnnStatus_t status, const char *action)
{
    pool->outcome = cudnn_check(status, action, pool->error);
}

static cudnnBackendDescriptor_t create(struct pool *pool, cudnnBackendDescriptorType_t type)
{
    cudnnBackendDescriptor_t descriptor = NULL;

    if (is_sound(pool))
        pool->outcome = memory_reserve(&pool->descriptors, &pool->capacity, pool->count + 1,
                                       sizeof descriptor, pool->error);
    if (is_sound(pool))
        record(pool, cudnn.cudnnBackendCreateDescriptor(type, &descriptor), "create a descriptor");
    if (is_sound(pool))
        pool->descriptors[pool->count++] = descriptor;
    return descriptor;
}

cudnnBackendDescriptor_t pool_make(struct pool *pool, cudnnBackendDescriptorType_t type,
                                   const struct attribute *attributes, size_t count,
                                   const char *action)
{
    cudnnBackendDescriptor_t descriptor = create(pool, type);

    for (size_t index = 0; index < count && is_sound(pool); index++) {
        const struct attribute attribute = attributes[index];

        if (attribute.count > 0)
            record(pool,
                   cudnn.cudnnBackendSetAttribute(descriptor, attribute.name, attribute.type,
                                                  attribute.count, attribute.values),
                   action);
    }
    if (is_sound(pool))
        record(pool, cudnn.cudnnBackendFinalize(descriptor), action);
    return descriptor;
}

int64_t pool_get(struct pool *pool, cudnnBackendDescriptor_t descriptor,
                 cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                 void *values)
{
    int64_t count = 0;

    if (is_sound(pool))
        record(pool, cudnn.cudnnBackendGetAttribute(descriptor, name, type, most, &count, values),
               "read a descriptor");
    return is_sound(pool) ? count : 0;
}

int64_t pool_get_parts(struct pool *pool, cudnnBackendDescriptor_t descriptor,
                       cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                       int64_t most, cudnnBackendDescriptor_t *parts)
{
    /* cuDNN fills in descriptors that the caller has created. */
    for (int64_t index = 0; index < most; index++)
        parts[index] = create(pool, type);

    const int64_t count =
        pool_get(pool, descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, parts);

    return MIN_OF(count, most);
}

enum outcome pool_drain(struct pool *pool)
{
    while (pool->count > 0)
        cudnn.cudnnBackendDestroyDescriptor(pool->descriptors[--pool->count]);

    free(pool->descriptors);
    pool->descriptors = NULL;
    pool->capacity = 0;
    return pool->outcome;
}
