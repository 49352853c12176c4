#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

static int out_of_memory(size_t count, size_t size, struct error *error)
{
    return error_failure(error, "out of memory: could not get %.0f more bytes",
                         (double)count * (double)size);
}

void *memory_allocate(size_t count, size_t size, struct error *error)
{
    void *memory = calloc(MAX_OF(count, 1), MAX_OF(size, 1));

    if (!memory)
        out_of_memory(count, size, error);
    return memory;
}

int memory_reserve(void *array, size_t *capacity, size_t needed, size_t size, struct error *error)
{
    if (needed <= *capacity)
        return 0;

    const size_t grown = MAX_OF(needed, 2 * *capacity);
    void *items;

    memcpy(&items, array, sizeof items);
    items = reallocarray(items, grown, size);
    if (!items)
        return out_of_memory(grown, size, error);

    memcpy(array, &items, sizeof items);
    *capacity = grown;
    return 0;
}
