#include "backend/cuda/library.h"

int library_load(const char *file, const char *const *names, void *pointers, struct error *error)
{
    if (shared_library_load(file, "training on a GPU", names, pointers, error) == 0)
        return 0;

    error_append(error, "; 'stint doctor' looks for it among PyTorch's libraries");
    return -1;
}
