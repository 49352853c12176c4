#include "base/clock.h"

#include <errno.h>

static double read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double clock_seconds(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double clock_date(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct timespec clock_moment(double seconds)
{
    const time_t whole = (time_t)seconds;

    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

void clock_init_condition(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void clock_sleep(double seconds)
{
    struct timespec left = clock_moment(seconds);

    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
