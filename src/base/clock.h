/* Time, in seconds. */
#ifndef STINT_BASE_CLOCK_H
#define STINT_BASE_CLOCK_H

/* For intervals: never jumps, and means nothing on another host. */
double clock_seconds(void);

/* Since 1970, for records. */
double clock_date(void);

void clock_sleep(double seconds);

#endif
