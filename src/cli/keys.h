/* stint help config */
#ifndef STINT_CLI_KEYS_H
#define STINT_CLI_KEYS_H

#include "base/error.h"

/* Prints every config key as a row of a Markdown table, which docs/config.md holds too. */
/* Only the keys that have `word` in their name, which may be "". */
int keys_print(const char *word, struct error *error);

#endif
