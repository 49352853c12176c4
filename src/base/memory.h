/* Host memory and the arithmetic of sizes. Everything allocated here is released with free(). */
#ifndef STINT_BASE_MEMORY_H
#define STINT_BASE_MEMORY_H

#include "base/error.h"

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
#define DIVIDE_UP(count, unit) (((count) + (unit)-1) / (unit))
#define ROUND_UP(count, unit) (DIVIDE_UP(count, unit) * (unit))

/* Zeroed memory for `count` items, which may be none. */
void *memory_allocate(size_t count, size_t size, struct error *error);

/* Makes room for `needed` items in an array that has room for `*capacity`. `array` is the address
 * of the array's pointer. On failure the array is unchanged. */
int memory_reserve(void *array, size_t *capacity, size_t needed, size_t size, struct error *error);

/* Hints for memory that is large and will all be used; they change no value. The first asks for
 * huge pages, which the system provides and takes back several times faster. The second has it
 * provide the pages now. */
void memory_prefer_huge_pages(void *memory, size_t bytes);
void memory_provide(void *memory, size_t bytes);

#endif
