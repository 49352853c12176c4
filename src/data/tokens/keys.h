/* Which of the keys under data and augment have an effect on tokens, and what "auto" is for them.
 */
#ifndef STINT_DATA_TOKENS_KEYS_H
#define STINT_DATA_TOKENS_KEYS_H

#include "config/config.h"
#include "data/set_facts.h"

/* As the mask of a set that is evaluated: every token counts, whatever the training set has. */
#define TOKENS_NO_MASK "none"

/* Before any set is opened. Refuses the keys for tokens in a run without data.context, and in a run
 * with it, those for other data. */
int tokens_check_keys(const struct config *config, struct error *error);

/* Whether the windows move from epoch to epoch. */
bool tokens_shift(const struct config *config);

/* With the facts of the training set. */
int tokens_resolve_keys(struct config *config, const struct set_facts *facts, struct error *error);

#endif
