/* Loads a shared library on demand, so that stint starts quickly, and at all, without it.
 *
 * A user lists the functions that it calls once, and makes both a struct and its rows from that:
 *
 *     #define FUNCTIONS(each) each(ncclGetVersion) each(ncclCommAbort)
 *     struct nccl { FUNCTIONS(LIBRARY_POINTER) };
 *     static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
 *
 *     shared_library_load("libnccl.so.2", "training on a GPU", names, &nccl, error);
 *     nccl.ncclGetVersion(&version); */
#ifndef STINT_BASE_SHARED_LIBRARY_H
#define STINT_BASE_SHARED_LIBRARY_H

#include "base/error.h"

#include <stddef.h>

#define LIBRARY_POINTER(function) __typeof__(function) *(function);
#define LIBRARY_NAME(function) #function,

/* Fills `pointers`, a struct of one pointer for each of `names`, which ends with NULL. The library
 * stays loaded until the process ends. A message says that `purpose` needs it. */
int shared_library_load(const char *file, const char *purpose, const char *const *names,
                        void *pointers, struct error *error);

#endif
