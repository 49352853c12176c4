/* The signals that end a stint: USR1, USR2, TERM and INT. A handler only notes that one came. */
#ifndef STINT_CLUSTER_SIGNALS_H
#define STINT_CLUSTER_SIGNALS_H

#include "base/error.h"

#include <stdint.h>

enum signal_flag {
    SIGNAL_USR1 = 1,
    SIGNAL_USR2 = 2,
    SIGNAL_TERM = 4,
    SIGNAL_INT = 8
};

/* Call it before any thread starts, and again after starting a library that may install handlers of
 * its own. */
void signals_catch(void);

/* For a child process, before it runs another program. */
void signals_unblock(void);

/* From now on, a process started from this one that calls signals_catch() sees this one's signals
 * as its own. */
int signals_share(struct error *error);

/* The flags of the signals that have come so far. */
unsigned signals_received(void);

/* When the first TERM came, in seconds since 1970; 0 if none has. */
int64_t signals_term_date(void);

/* "SIGTERM" and so on, for the weightiest of the flags. */
const char *signals_name(unsigned flags);

#endif
