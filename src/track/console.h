/* Shows a stint on standard error: a progress bar on a terminal, and sparse lines in a job's log.
 */
#ifndef STINT_TRACK_CONSOLE_H
#define STINT_TRACK_CONSOLE_H

#include "train/event.h"

/* Starts out zeroed. */
struct console {
    bool terminal;
    int64_t first_step; /* that the run stood at */
    double started_at;  /* when the stint's first step ended */
    double first_wait;  /* for data, up to then */
    double shown_at;
    double loss_sum; /* since then */
    int64_t loss_count;
    bool warned_of_data;
};

/* A listener whose context is a console. */
enum heard console_hear(void *context, const struct event *event, struct error *error);

#endif
