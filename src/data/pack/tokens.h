/* Turns text, or raw files of ids, into a folder of shards with one sequence of tokens. */
#ifndef STINT_DATA_PACK_TOKENS_H
#define STINT_DATA_PACK_TOKENS_H

#include "data/pack/pack.h"
#include "data/set_facts.h"

struct token_sources {
    const char *format; /* what --tokens says */
    char *const *paths; /* of files or folders, which are joined in this order */
    int count;
};

struct token_summary {
    struct writer_summary written; /* its samples are the tokens */
    enum token_unit unit;
    int vocabulary; /* of ids, the largest plus 1 */
};

/* Of the request it heeds `folder`, `classes_from`, `shard_bytes` and `progress`. */
int pack_tokens(const struct pack_request *request, const struct token_sources *sources,
                struct token_summary *summary, struct error *error);

/* Adds to an error how to pack that file or folder as tokens, if its names suggest text or ids. */
void pack_suggest_tokens(const char *source, struct error *error);

#endif
