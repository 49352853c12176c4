/* cuDNN and cuBLASLt, which are loaded on demand. */
#ifndef STINT_BACKEND_CUDA_PRODUCT_LIBRARIES_H
#define STINT_BACKEND_CUDA_PRODUCT_LIBRARIES_H

#include "backend/cuda/product/provider.h"

enum {
    PROVIDER_CUDNN,
    PROVIDER_LINEAR,
    PROVIDER_COUNT
};

extern const struct provider_type *const provider_types[PROVIDER_COUNT];

/* Loads both libraries, and names their versions: "cuDNN 9.19.0, cuBLASLt 13.1.0". */
int products_libraries(char *text, size_t size, struct error *error);

/* Lists the files of those of the two that cannot be loaded, and returns how many. */
int products_missing_libraries(const char **files);

/* After products_libraries(): whether products may run on several streams at once, on a GPU whose
 * compute capability has that major number. */
bool products_may_overlap(int capability);

#endif
