/* Loads NVIDIA's libraries on demand. */
#ifndef STINT_BACKEND_CUDA_LIBRARY_H
#define STINT_BACKEND_CUDA_LIBRARY_H

#include "base/shared_library.h"

int library_load(const char *file, const char *const *names, void *pointers, struct error *error);

#endif
