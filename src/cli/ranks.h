/* For commands that may run on several ranks: under a launcher, or through --ranks. */
#ifndef STINT_CLI_RANKS_H
#define STINT_CLI_RANKS_H

#include "cli/command.h"

#define RANKS_HELP "starts N ranks on this machine; auto is one for each GPU\n"

struct ranks {
    struct launch launch;
    int64_t asked; /* by --ranks; 0 without it */
};

/* Call it first. From here on, signals are noted, and only rank 0 logs. */
struct ranks ranks_begin(void);

/* Takes the value of --ranks. */
int ranks_parse(struct ranks *ranks, const char *text, struct error *error);

/* Calls `work` on every rank, and returns its exit status. Where --ranks asks for it, that is in
 * new processes, which get this one's arguments. */
int ranks_run(const struct ranks *ranks, int (*work)(const struct cluster *cluster, void *context),
              void *context);

#endif
