#include "cluster/transport/fence.h"

#include <dlfcn.h>
#include <pmix.h>

void fence_pass(void)
{
    const pmix_info_t with_data = {.key = PMIX_COLLECT_DATA,
                                   .value = {.type = PMIX_BOOL, .data.flag = true}};

    /* Not linked, since that could force another version on MPI than the one it was built with. */
    void *library = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;

    __typeof__(PMIx_Fence) *fence = dlsym(library, "PMIx_Fence");
    if (fence)
        fence(NULL, 0, &with_data, 1);
    dlclose(library);
}
