/* Time, in seconds. */
#ifndef STINT_BASE_CLOCK_H
#define STINT_BASE_CLOCK_H

#include <pthread.h>
#include <time.h>

/* For intervals: never jumps, and means nothing on another host. */
double clock_seconds(void);

/* Since 1970, for records. */
double clock_date(void);

/* A time of clock_seconds(), for a wait on CLOCK_MONOTONIC. */
struct timespec clock_moment(double seconds);

/* Makes a condition whose timed waits end at a clock_moment(). */
void clock_init_condition(pthread_cond_t *condition);

void clock_sleep(double seconds);

#endif
