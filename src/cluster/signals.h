/* The signals that end a stint: USR1, USR2, TERM and INT, and those that stint raises itself. A
 * handler only notes that one came. */
#ifndef STINT_CLUSTER_SIGNALS_H
#define STINT_CLUSTER_SIGNALS_H

#include "base/error.h"

#include <stdint.h>

/* The larger, the weightier. */
enum signal_flag {
    SIGNAL_TIME_LIMIT = 1, /* the job's end is near */
    SIGNAL_USR1 = 2,
    SIGNAL_USR2 = 4,
    SIGNAL_TERM = 8,
    SIGNAL_INT = 16,
    SIGNAL_STOP_REQUEST = 32, /* from `stint stop` */
    SIGNAL_CLAIM_LOST = 64    /* another stint has taken the run's folder */
};

/* Call it before any thread starts, and again after starting a library that may install handlers of
 * its own. */
void signals_catch(void);

/* Puts back the handlers and this thread's mask from before signals_catch(), and forgets the flags.
 */
void signals_release(void);

/* For a child process, before it runs another program. */
void signals_unblock(void);

/* From now on, a process started from this one that calls signals_catch() sees this one's signals
 * as its own. */
int signals_share(struct error *error);

/* The flags of the signals that have come so far. */
unsigned signals_received(void);

/* From any thread. Who raises a flag lowers it when the stint is over. */
void signals_raise(unsigned flags);
void signals_lower(unsigned flags);

/* When the first TERM came, in seconds since 1970; 0 if none has. */
int64_t signals_term_date(void);

/* "SIGTERM" and so on, for the weightiest of the flags. */
const char *signals_name(unsigned flags);

/* The status of a stint that these flags have ended with a checkpoint; STINT_CONTINUE for none. */
enum stint_status signals_status(unsigned flags);

#endif
