/* stint help config */
#ifndef STINT_CLI_KEYS_H
#define STINT_CLI_KEYS_H

/* Prints every config key as a row of a Markdown table, which docs/config.md holds too. */
void keys_print(void);

#endif
