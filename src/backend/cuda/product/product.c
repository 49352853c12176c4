#include "backend/cuda/product/product.h"

#include "backend/cuda/product/plans.h"
#include "backend/cuda/product/rehearsal.h"
#include "backend/cuda/product/runtime.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

struct products {
    const struct op *ops;
    struct plans *plans;
    char *workspaces;       /* the workers', end to end */
    size_t workspace_bytes; /* of each */
};

/* The rehearsal's memory is released before the workspaces are allocated. */
size_t products_bytes(const struct product_options *options)
{
    size_t limit = 0;

    for (const struct op *op = options->ops; op < options->ops + options->op_count; op++) {
        struct op parts[MAX_PARTS];
        const int count = product_parts(op, parts);

        for (int part = 0; part < count; part++)
            limit = MAX_OF(limit, shape_workspace_limit(&parts[part], options->precision));
    }
    return MAX_OF(rehearsal_bytes(options), (size_t)options->workers * limit);
}

static int allocate_workspaces(struct products *products, const struct product_options *options,
                               struct error *error)
{
    const size_t most = plans_workspace_bytes(products->plans);

    if (most == 0)
        return 0;

    products->workspace_bytes = ROUND_UP(most, OP_ALIGNMENT);
    return runtime_check(cudaMalloc((void **)&products->workspaces,
                                    (size_t)options->workers * products->workspace_bytes),
                         "allocate the workspaces of cuDNN and cuBLASLt", error);
}

struct products *products_create(const struct product_options *options, struct error *error)
{
    struct products *products = memory_allocate(1, sizeof *products, error);

    if (!products)
        return NULL;

    products->ops = options->ops;
    products->plans = plans_create(options, NULL, error);
    if (products->plans && allocate_workspaces(products, options, error) == 0)
        return products;

    products_destroy(products);
    return NULL;
}

void products_destroy(struct products *products)
{
    if (!products)
        return;

    plans_destroy(products->plans);
    cudaFree(products->workspaces);
    free(products);
}

const char *products_plans(const struct products *products)
{
    return plans_text(products->plans);
}

bool products_are_fused(const struct products *products, size_t op)
{
    return plans_get(products->plans, op, PART_FUSED) != NULL;
}

bool products_first_fused(const struct products *products, size_t op)
{
    return plans_first_fused(products->plans, op);
}

int products_unfuse(struct products *products, size_t op, const char *reason, struct error *error)
{
    return plans_unfuse(products->plans, op, reason, error);
}

int products_run(struct products *products, size_t op, int part, int worker, cudaStream_t stream,
                 const struct product_operands *operands, struct error *error)
{
    struct call call = {
        .worker = worker,
        .stream = stream,
        .adds = products->ops[op].adds,
        .scale = products->ops[op].scale,
    };

    memcpy(call.tensors, operands->tensors, sizeof call.tensors);
    if (products->workspaces)
        call.workspace = products->workspaces + (size_t)worker * products->workspace_bytes;
    if (plan_run(plans_get(products->plans, op, part), &call, error) == OUTCOME_DONE)
        return 0;

    error_prepend(error, "%s: ", products->ops[op].layer);
    return -1;
}
