/* Pages in memory, within a budget: those used longest ago make room. Safe for any thread. */
#ifndef STINT_DATA_READ_CACHE_H
#define STINT_DATA_READ_CACHE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct page {
    char *bytes; /* from malloc() */
    size_t size;
};

/* Fills the page, or fails and leaves it empty. */
typedef int page_loader(void *context, struct page *page, struct error *error);

struct cache;

/* Pages that are in use, and the one that was loaded last, stay even if they exceed the budget.
 * `pages` is about how many it will hold. */
struct cache *cache_create(size_t budget, size_t pages, struct error *error);
void cache_destroy(struct cache *cache);

/* While no page is in use. */
void cache_empty(struct cache *cache);

/* Keeps the page until it is given back. Of the threads that ask for one page, one loads it and the
 * others wait. */
const struct page *cache_take(struct cache *cache, int64_t key, page_loader *load, void *context,
                              struct error *error);
void cache_give_back(struct cache *cache, const struct page *page);

#endif
