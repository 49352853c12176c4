/* stint predict --prompt */
#ifndef STINT_CLI_SAMPLING_H
#define STINT_CLI_SAMPLING_H

#include "cli/command.h"

#define SAMPLING_HELP                                                                              \
    "A language model continues a prompt, on standard output:\n"                                   \
    "  --prompt TEXT    text for a run on characters or bytes, and else ids, as in '464 3290'\n"   \
    "  --tokens N       how many to add (default: 200)\n"                                          \
    "  --temperature T  lower is less random, and 0 takes the likeliest token (default: 1)\n"      \
    "  --top-k K        draw among the K likeliest tokens only (default: all)\n"                   \
    "  --seed N         the same seed gives the same text (default: 1)\n"

/* Whether any of those options is among the arguments. */
bool sampling_is_asked_for(int argc, char **argv);

/* Returns the exit status. */
int sampling_command(const struct command *command, int argc, char **argv);

#endif
