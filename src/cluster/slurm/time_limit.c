#include "cluster/slurm/time_limit.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/signals.h"
#include "cluster/slurm/slurm.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define PATIENCE_SECONDS 20
#define SHORTEST_POLL_SECONDS 1.0

/* A long gap is remembered for this many times its length. */
#define MEMORY 100

const struct config_key time_limit_keys[] = {
    {.name = "time_limit.margin_seconds",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "10",
     .most = 1e9,
     .help = "Stop this long before the job's time limit, in addition to the time for two steps "
             "and two checkpoints."},
    {.name = "time_limit.poll_seconds",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "60",
     .most = 1e9,
     .help = "How often Slurm is asked for the job's end; 0 for never."},
    {0},
};

/* Shared with the thread that asks. */
static _Atomic double end_date;     /* INFINITY for none */
static _Atomic double poll_seconds; /* 0 while no stint follows the limit */
static _Atomic double needed_seconds;
static _Atomic double checkpoint_seconds;

/* The main thread's. */
static struct pace {
    bool following;
    double margin;
    double checked_at;
    double longest_gap;
} pace;

/* More often as the stop nears, in case the job has been given more time. */
static bool is_time_to_ask(double asked_at)
{
    const double interval = poll_seconds;
    const double until_stop = end_date - needed_seconds - clock_date();

    return interval > 0 &&
           clock_seconds() - asked_at >= fmax(SHORTEST_POLL_SECONDS, fmin(interval, until_stop));
}

static void *keep_asking(void *unused)
{
    bool warned = false;

    for (double asked_at = -INFINITY;; clock_sleep(SHORTEST_POLL_SECONDS / 2)) {
        struct slurm_job job;
        struct error error;

        if (!is_time_to_ask(asked_at))
            continue;

        if (slurm_describe(&job, clock_seconds() + PATIENCE_SECONDS, &error) == 0) {
            /* A job that is being ended has been signalled, and its end is then the present. */
            end_date = job.running && job.end_date > 0 ? (double)job.end_date : INFINITY;
        } else if (!warned && isinf(end_date)) {
            log_warning("cannot learn when the job ends, so only a signal will stop it in time: %s",
                        error.message);
            warned = true;
        }
        asked_at = clock_seconds();
    }
    return unused;
}

/* The thread is never waited for, since scontrol may hang. */
static void start_asking(void)
{
    pthread_t thread;
    int64_t date;

    /* Slurm 23.02 and later give the end as it was when the job began. */
    end_date =
        text_to_integer(getenv("SLURM_JOB_END_TIME"), &date) && date > 0 ? (double)date : INFINITY;
    if (slurm_cluster() && pthread_create(&thread, NULL, keep_asking, NULL) == 0)
        pthread_detach(thread);
}

void time_limit_follow(const struct config *config)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pace = (struct pace){true, .margin = config_real(config, "time_limit.margin_seconds")};
    poll_seconds = config_real(config, "time_limit.poll_seconds");
    pthread_once(&once, start_asking);
}

void time_limit_forget(void)
{
    pace.following = false;
    poll_seconds = 0;
    signals_lower(SIGNAL_TIME_LIMIT);
}

void time_limit_note_checkpoint(double seconds)
{
    checkpoint_seconds = seconds;
}

void time_limit_check(void)
{
    if (!pace.following)
        return;

    /* However late it is, a stint gets one step, or a short job would never get anywhere. */
    const double now = clock_seconds();
    const double before = pace.checked_at;
    pace.checked_at = now;
    if (before == 0)
        return;

    /* One step may be under way and one checkpoint half written when the stop is decided. */
    pace.longest_gap = fmax(now - before, pace.longest_gap - (now - before) / MEMORY);
    needed_seconds = 2 * pace.longest_gap + 2 * checkpoint_seconds + pace.margin;
    if (clock_date() + needed_seconds >= end_date)
        signals_raise(SIGNAL_TIME_LIMIT);
}
