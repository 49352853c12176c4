/* Before a fused plan is used, it must give on random data what its operation gives in several
 * steps.
 */
#ifndef STINT_BACKEND_CUDA_FUSION_CHECK_H
#define STINT_BACKEND_CUDA_FUSION_CHECK_H

#include "backend/cuda/gpu.h"
#include "backend/cuda/product/product.h"

/* The device memory that checking the operation takes for a moment; 0 if it has no fused form. */
size_t fusion_check_bytes(const struct op *op, enum precision precision);

/* Checks each fused plan of the program once, and gives up those that fail. */
int fusion_check(const struct program *program, struct products *products, struct error *error);

#endif
