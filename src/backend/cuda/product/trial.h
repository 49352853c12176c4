/* Runs plans on zeros, before training: to see that they work, and how long they take. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_TRIAL_H
#define STINT_BACKEND_CUDA_PRODUCT_TRIAL_H

#include "backend/cuda/product/provider.h"

struct trial;

/* The device memory that a trial takes, which suits any plan for any product of the program. */
size_t trial_bytes(const struct product_options *options);

struct trial *trial_create(const struct product_options *options, struct error *error);
void trial_destroy(struct trial *trial); /* accepts NULL */

/* Runs the plan once, with that worker's handle, and waits. */
enum outcome trial_run(struct trial *trial, const struct plan *plan, int worker,
                       struct error *error);

/* What one run takes within a recorded step. The plan has had a run already. */
enum outcome trial_time(struct trial *trial, const struct plan *plan, float *milliseconds,
                        struct error *error);

#endif
