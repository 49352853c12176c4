#include "cluster/transport/fence.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* pmix_info_t, as the PMIx standard's ABI lays it out. Many an MPI comes without pmix.h. */
struct info {
    char key[512];
    uint32_t directives;
    struct {
        uint16_t type;
        union {
            bool flag;
            void *widest[3];
        } data;
    } value;
};

enum {
    TYPE_BOOL = 1
};

void fence_pass(void)
{
    const struct info with_data = {.key = "pmix.collect",
                                   .value = {.type = TYPE_BOOL, .data.flag = true}};

    /* Not linked, since that could force another version on MPI than the one it was built with. */
    void *library = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;

    int (*fence)(const void *, size_t, const struct info *, size_t) = dlsym(library, "PMIx_Fence");
    if (fence)
        fence(NULL, 0, &with_data, 1);
    dlclose(library);
}
