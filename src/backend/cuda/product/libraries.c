#include "backend/cuda/product/libraries.h"

#include <stdio.h>
#include <string.h>

const struct provider_type *const provider_types[PROVIDER_COUNT] = {
    [PROVIDER_CUDNN] = &cudnn_provider,
    [PROVIDER_LINEAR] = &linear_provider,
};

int products_libraries(char *text, size_t size, struct error *error)
{
    text[0] = '\0';
    for (int index = 0; index < PROVIDER_COUNT; index++) {
        const size_t used = strlen(text);
        int version[3];

        if (provider_types[index]->load(version, error) != 0)
            return -1;
        snprintf(text + used, size - used, "%s%s %d.%d.%d", index > 0 ? ", " : "",
                 provider_types[index]->name, version[0], version[1], version[2]);
    }
    return 0;
}

int products_missing_libraries(const char **files)
{
    int count = 0;

    for (int index = 0; index < PROVIDER_COUNT; index++) {
        struct error ignored;
        int version[3];

        if (provider_types[index]->load(version, &ignored) != 0)
            files[count++] = provider_types[index]->file;
    }
    return count;
}
