#include "base/shared_library.h"

#include <dlfcn.h>
#include <string.h>

int shared_library_load(const char *file, const char *purpose, const char *const *names,
                        void *pointers, struct error *error)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return error_input(error,
                           "cannot load %s, which %s needs (%s); load your site's "
                           "module for it, or add its folder to LD_LIBRARY_PATH",
                           file, purpose, dlerror());

    for (size_t index = 0; names[index]; index++) {
        void *function = dlsym(library, names[index]);

        if (!function)
            return error_input(error,
                               "%s lacks %s; use a version as new as the one that stint was built "
                               "with",
                               file, names[index]);
        memcpy((char *)pointers + index * sizeof function, &function, sizeof function);
    }
    return 0;
}
