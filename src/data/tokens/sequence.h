/* The tokens of a catalog as one sequence, read through a cache. Its pages are cut by the tokens'
 * places in the whole, whatever the files. Any number of threads may read. */
#ifndef STINT_DATA_TOKENS_SEQUENCE_H
#define STINT_DATA_TOKENS_SEQUENCE_H

#include "data/read/cache.h"
#include "data/read/catalog.h"
#include "data/set_access.h"

/* Starts as zeros but for the first two fields, and then needs sequence_plan(). */
struct sequence {
    const struct catalog *catalog;
    int vocabulary; /* an id from here on is refused */
    struct cache *cache;
    int64_t page_tokens; /* 0 if each read goes to the files */
    bool is_whole;       /* the cache keeps all of it */
};

/* A token is its id, or ~id where the mask takes it out of the loss. */
static inline int32_t token_id(int32_t token)
{
    return token < 0 ? ~token : token;
}

/* As set_plan(), but `access` counts tokens. */
int sequence_plan(struct sequence *sequence, size_t budget, struct set_access access,
                  enum set_pace *pace, struct error *error);
void sequence_release(struct sequence *sequence);

size_t sequence_whole_bytes(const struct sequence *sequence);
size_t sequence_reading_bytes(const struct sequence *sequence);

int sequence_read(const struct sequence *sequence, int64_t first, int64_t count, int32_t *tokens,
                  struct error *error);

/* Returns 0 to go on, or 1 to stop. */
typedef int sequence_visitor(void *context, const int32_t *tokens, int64_t count);

/* Visits the tokens from `first` to before `end`, in pieces. Returns 1 if it was stopped. */
int sequence_visit(const struct sequence *sequence, int64_t first, int64_t end,
                   sequence_visitor *visit, void *context, struct error *error);

#endif
