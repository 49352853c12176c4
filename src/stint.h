/* The public types of stint. */
#ifndef STINT_H
#define STINT_H

/* How a command ended. The values are the program's exit statuses. */
enum stint_status {
    STINT_OK = 0,
    STINT_FAILED = 1,       /* any failure not named below; a retry may help */
    STINT_BAD_INPUT = 2,    /* wrong command, config or data; a retry cannot help */
    STINT_DIVERGED = 3,     /* the loss or the weights are no longer finite */
    STINT_STOPPED = 4,      /* stopped on request, with a checkpoint; wants no other stint */
    STINT_DIFFERS = 5,      /* finished, but does not agree with compare.reference */
    STINT_CONTINUE = 75,    /* stopped with a checkpoint; wants another stint */
    STINT_INTERRUPTED = 130 /* Ctrl-C; a checkpoint was written */
};

#endif
