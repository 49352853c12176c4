#include "base/memory.h"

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

void *memory_allocate_aligned(size_t bytes, struct error *error)
{
    const size_t huge_bytes = bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    void *memory;

    if (posix_memalign(&memory, huge_bytes > 0 ? HUGE_PAGE_BYTES : MEMORY_ALIGNMENT,
                       MAX_OF(bytes, 1)) != 0) {
        out_of_memory(bytes, 1, error);
        return NULL;
    }

    /* Pages that are given back return as zeroes. Locked ones cannot be given back. */
    size_t zeroed = 0;
    if (huge_bytes > 0 && madvise(memory, huge_bytes, MADV_DONTNEED) == 0) {
        madvise(memory, huge_bytes, MADV_HUGEPAGE);
        zeroed = huge_bytes;
    }
    memset((char *)memory + zeroed, 0, bytes - zeroed);
    return memory;
}

void memory_provide(void *memory, size_t bytes)
{
    if (bytes >= HUGE_PAGE_BYTES)
        madvise(memory, bytes, MADV_POPULATE_WRITE);
}
