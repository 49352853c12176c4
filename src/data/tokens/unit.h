/* What tokens stand for, and how a checkpoint describes a set of them. */
#ifndef STINT_DATA_TOKENS_UNIT_H
#define STINT_DATA_TOKENS_UNIT_H

#include "data/set_facts.h"

#include <jansson.h>

/* The names of the datasets, and of the attribute, in a packed shard. */
#define TOKENS_DATASET "tokens"
#define TOKENS_CHARACTERS_DATASET "characters"
#define TOKENS_ATTRIBUTE "tokens"

extern const char *const token_unit_names[TOKENS_BYTES + 1];
bool token_unit_from_name(const char *name, enum token_unit *unit);

/* `characters` is UTF-8 with one character for each id, or NULL. The caller releases the result. */
json_t *tokens_describe(const struct set_facts *facts, const char *characters);

/* False unless tokens_describe() made it. The characters belong to the description. */
bool tokens_read_description(json_t *description, struct set_facts *facts, const char **characters);

#endif
