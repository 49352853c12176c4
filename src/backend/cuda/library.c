#include "backend/cuda/library.h"

int library_load(const char *file, const char *const *names, void *pointers, struct error *error)
{
    return shared_library_load(file, "training on a GPU", names, pointers, error);
}
