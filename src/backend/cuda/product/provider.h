/* What cuDNN and cuBLASLt have in common: each offers choices of how to compute a product, builds
 * a plan from one, and runs it. A choice is JSON, and a plan is built from nothing else, so a
 * stored choice gives the very plan that it gave when it was new. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_PROVIDER_H
#define STINT_BACKEND_CUDA_PRODUCT_PROVIDER_H

#include "backend/cuda/product/shape.h"
#include "base/error.h"

#include <cuda_runtime_api.h>
#include <jansson.h>

/* The error says why, unless it is done. */
enum outcome {
    OUTCOME_FAILED = -1, /* for a cause, such as lack of memory, that must not sway the choice */
    OUTCOME_DONE,
    OUTCOME_REFUSED /* another choice may do */
};

/* A library with its handles. Each extends it. */
struct provider {
    const struct provider_type *type;
    enum precision precision;
    bool exact;
    int capability; /* as in struct product_options */
    int workers;
};

/* Each provider extends it. */
struct product_plan {
    const struct provider *provider;
    const struct op *op; /* the first of its shape */
    size_t workspace_bytes;
};

struct call {
    int worker;
    cudaStream_t stream;
    void *tensors[TENSOR_COUNT];
    void *workspace; /* aligned to OP_ALIGNMENT */
    bool adds;       /* these two as the operation has them, which may differ from its plan's */
    float scale;
};

struct provider_type {
    const char *name;
    const char *file;     /* of the library */
    size_t provider_size; /* of the structs that extend these two, which callers allocate zeroed */
    size_t plan_size;

    /* Comes before the rest. Gives the major, minor and patch numbers. */
    int (*load)(int version[3], struct error *error);

    /* `described_device` is as for plans_create(). close() follows, even after a failure. */
    int (*open)(struct provider *provider, const char *described_device, struct error *error);
    void (*close)(struct provider *provider);

    /* Appends to an array, likeliest first. Some may be refused by build() or by run(). */
    enum outcome (*offer)(const struct provider *provider, const struct op *op, json_t *choices,
                          struct error *error);

    /* Refuses a choice that is malformed, or unfit for the precision or for exact mode. discard()
     * follows, whatever the outcome. */
    enum outcome (*build)(struct product_plan *plan, json_t *choice, struct error *error);
    void (*discard)(struct product_plan *plan);

    enum outcome (*run)(const struct product_plan *plan, const struct call *call,
                        struct error *error);
};

extern const struct provider_type cudnn_provider;
extern const struct provider_type linear_provider;

static inline enum outcome plan_run(const struct product_plan *plan, const struct call *call,
                                    struct error *error)
{
    return plan->provider->type->run(plan, call, error);
}

/* Fills the error and yields the outcome, as error_set() does. */
#define outcome_refused(error, ...)                                                                \
    (error_describe(error, STINT_FAILED, __VA_ARGS__), OUTCOME_REFUSED)

/* For a call into Jansson that could not allocate. */
#define error_plan_memory(error) error_failure(error, "out of memory while choosing a plan")

#endif
