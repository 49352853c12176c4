/* A set of tokens: windows of one long sequence, in which each place's target is the next token.
 *
 * Windows follow each other without a gap. Those that are trained on are all whole. The last one of
 * a set that is only evaluated, or of the tail that data.split.val holds out, is filled up with
 * places that do not count, so that each token but the first is predicted once. */
#ifndef STINT_DATA_TOKENS_TOKEN_SET_H
#define STINT_DATA_TOKENS_TOKEN_SET_H

#include "data/set_type.h"

/* As set_open(), where the options have a context. */
struct set *token_set_open(const struct set_options *options, const struct set_schema *schema,
                           const struct cluster *cluster, struct error *error);

#endif
