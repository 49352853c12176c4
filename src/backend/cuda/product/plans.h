/* A plan for each product of a program, and the text that records them:
 *
 *     {"format": "stint-plans", "version": 2, "processor": "...", "libraries": "...",
 *      "plans": {"<shape's key>": <provider's choice>, ...},
 *      "unrepeatable": {"<shape's key>": [<provider's choice>, ...], ...}}
 *
 * The last, if there is any, has the choices that were passed over because their bits differed.
 * A fused product's choice is null if its operation runs in several steps instead. Version 1 has no
 * such products, and a run that has it goes on without them.
 * A stored plan that is missing or does not hold here is chosen anew, with a note. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_PLANS_H
#define STINT_BACKEND_CUDA_PRODUCT_PLANS_H

#include "backend/cuda/product/options.h"
#include "backend/cuda/product/provider.h"

struct plans;

/* `described_device` is NULL, for the current device. Otherwise it is cuDNN's JSON for a device
 * that need not be present: cuDNN's products can be planned for it, though neither timed nor run.
 */
struct plans *plans_create(const struct product_options *options, const char *described_device,
                           struct error *error);
void plans_destroy(struct plans *plans); /* accepts NULL */

/* The plans own both results. The first is for one of product_parts() of ops[op], and is NULL for a
 * PART_FUSED that has no plan. The second is NULL if the program has no product. */
const struct product_plan *plans_get(const struct plans *plans, size_t op, int part);
const char *plans_text(const struct plans *plans);

/* Whether ops[op] has a fused plan that no earlier operation has. */
bool plans_first_fused(const struct plans *plans, size_t op);

/* Gives that plan up for all operations that have it, with a note of the reason. */
int plans_unfuse(struct plans *plans, size_t op, const char *reason, struct error *error);

/* The most that any one plan takes. */
size_t plans_workspace_bytes(const struct plans *plans);

#endif
