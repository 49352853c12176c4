#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Linux has it since 5.14, and the C library may be older. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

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

/* For the whole huge pages within it. */
static void advise(char *memory, size_t bytes, int advice)
{
    const size_t skipped = -(uintptr_t)memory % HUGE_PAGE_BYTES;

    if (bytes >= skipped + HUGE_PAGE_BYTES)
        madvise(memory + skipped, (bytes - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, advice);
}

void memory_prefer_huge_pages(void *memory, size_t bytes)
{
    advise(memory, bytes, MADV_HUGEPAGE);
}

void memory_provide(void *memory, size_t bytes)
{
    advise(memory, bytes, MADV_POPULATE_WRITE);
}
