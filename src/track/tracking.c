#include "track/tracking.h"

#include "base/clock.h"
#include "base/log.h"
#include "cluster/signals.h"
#include "cluster/watchdog.h"
#include "track/fields.h"
#include "track/overview.h"
#include "track/tracker.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* In seconds. */
#define HASTE 3           /* for the trackers, when the job is about to end */
#define LONGEST_PAUSE 120 /* between tries that fail */
#define TO_GIVE_UP 10     /* after which a tracker that does not is the watchdog's concern */
#define GLANCE 0.1        /* between looks at the signals */

enum {
    ROUNDS_FOR_EXTRAS = 12
};

static const struct tracker_type *const TYPES[] = {&tensorboard_tracker, &mlflow_tracker,
                                                   &polyaxon_tracker};

struct feeder {
    struct tracking *tracking;
    const struct tracker_type *type;
    void *tracker; /* NULL if it is off */
    struct tracked_run run;
    pthread_t thread;
};

struct tracking {
    struct feeder feeders[COUNT_OF(TYPES)];
    const struct config *config;
    atomic_bool abandoned;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    enum run_state state;
    bool in_haste;
    int feeding; /* threads that have not ended */
};

static enum run_state state_after(enum stint_status status)
{
    switch (status) {
    case STINT_OK:
    case STINT_DIFFERS:
        return RUN_FINISHED;
    case STINT_CONTINUE:
    case STINT_STOPPED:
    case STINT_INTERRUPTED:
        return RUN_STOPPED;
    default:
        return status == STINT_DIVERGED ? RUN_DIVERGED : RUN_FAILED;
    }
}

/* With the lock held. It may return early. */
static void await_change(struct tracking *tracking, double seconds)
{
    const struct timespec until = clock_moment(clock_seconds() + seconds);

    pthread_cond_timedwait(&tracking->changed, &tracking->lock, &until);
}

/* Pauses, unless the stint ends, and then learns how it stands. */
static void pause_feeder(struct feeder *feeder, double seconds)
{
    struct tracking *tracking = feeder->tracking;
    const double deadline = clock_seconds() + seconds;

    pthread_mutex_lock(&tracking->lock);
    for (double left = seconds; tracking->state == RUN_RUNNING && left > 0;
         left = deadline - clock_seconds())
        await_change(tracking, left);
    feeder->run.state = tracking->state;
    feeder->run.in_haste = tracking->in_haste;
    pthread_mutex_unlock(&tracking->lock);
}

static int send_round(struct feeder *feeder, int64_t round, struct error *error)
{
    struct tracked_run *run = &feeder->run;

    run->with_extras = run->state != RUN_RUNNING || round % ROUNDS_FOR_EXTRAS == 0;
    if ((!run->id[0] || run->state != RUN_RUNNING) && tracked_read(run, error) < 0)
        return -1;
    return feeder->type->send(feeder->tracker, run, error);
}

/* A failure after the stint's end is the last, so that a silent server costs one timeout at most.
 */
static void *feed(void *context)
{
    struct feeder *feeder = context;
    struct tracked_run *run = &feeder->run;
    const double interval = config_real(run->config, "track.every_seconds");
    const char *name = feeder->type->name;
    int failures = 0;
    struct error error;

    pause_feeder(feeder, 0);
    for (int64_t round = 0;; round++) {
        const bool is_last = run->state != RUN_RUNNING;
        const bool failed = send_round(feeder, round, &error) < 0;

        if (!failed && failures > 0)
            log_note("%s has caught up", name);
        failures = failed ? failures + 1 : 0;

        pause_feeder(feeder, 0);
        if (is_last || (failed && run->state != RUN_RUNNING))
            break;
        if (failures == 1)
            log_warning("%s: %s; training goes on, and %s will catch up when it can", name,
                        error.message, name);
        pause_feeder(feeder, fmax(interval, fmin(ldexp(interval, failures), LONGEST_PAUSE)));
    }
    if (failures > 0)
        log_warning("%s: %s; 'stint sync %s' sends what it lacks", name, error.message,
                    run->folder->path.text);

    pthread_mutex_lock(&feeder->tracking->lock);
    feeder->tracking->feeding--;
    pthread_cond_broadcast(&feeder->tracking->changed);
    pthread_mutex_unlock(&feeder->tracking->lock);
    return NULL;
}

static int start_feeder(struct feeder *feeder, struct error *error)
{
    if (feeder->type->open(&feeder->tracker, &feeder->run, error) < 0)
        return -1;
    if (!feeder->tracker)
        return 0;

    const int cause = pthread_create(&feeder->thread, NULL, feed, feeder);
    if (cause != 0) {
        feeder->type->close(feeder->tracker);
        feeder->tracker = NULL;
        return error_failure(error, "cannot start a thread: %s", strerror(cause));
    }
    pthread_setname_np(feeder->thread, "stint-tracker");
    feeder->tracking->feeding++;
    return 0;
}

static struct tracking *start(struct tracked_run run)
{
    struct error error;
    struct tracking *tracking = memory_allocate(1, sizeof *tracking, &error);

    if (!tracking) {
        log_warning("%s, so no tracker gets the run", error.message);
        return NULL;
    }
    tracking->config = run.config;
    tracking->state = run.state;
    run.abandoned = &tracking->abandoned;
    run.in_stint = true;

    pthread_mutex_init(&tracking->lock, NULL);
    clock_init_condition(&tracking->changed);

    pthread_mutex_lock(&tracking->lock);
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        tracking->feeders[i] = (struct feeder){tracking, TYPES[i], .run = run};
        if (start_feeder(&tracking->feeders[i], &error) < 0)
            log_warning("%s; this stint goes on without %s", error.message, TYPES[i]->name);
    }
    pthread_mutex_unlock(&tracking->lock);
    return tracking;
}

struct tracking *tracking_start(const struct folder *folder, const struct config *config,
                                struct metrics *metrics, int64_t kept_step)
{
    return start((struct tracked_run){folder, config, metrics, .kept_step = kept_step});
}

static bool job_is_ending(void)
{
    return (signals_received() & ~(unsigned)SIGNAL_STOP_REQUEST) != 0;
}

static void await_feeders(struct tracking *tracking, enum stint_status status)
{
    double deadline = clock_seconds() + config_real(tracking->config, "track.wait_seconds");

    pthread_mutex_lock(&tracking->lock);
    tracking->state = state_after(status);
    tracking->in_haste = status == STINT_CONTINUE || job_is_ending();
    pthread_cond_broadcast(&tracking->changed);

    while (tracking->feeding > 0) {
        const double now = clock_seconds();

        if (tracking->in_haste || job_is_ending())
            deadline = fmin(deadline, now + HASTE);
        if (now >= deadline)
            atomic_store(&tracking->abandoned, true);
        if (now < deadline + TO_GIVE_UP)
            watchdog_progress();
        await_change(tracking, GLANCE);
    }
    pthread_mutex_unlock(&tracking->lock);
}

void tracking_finish(struct tracking *tracking, enum stint_status status)
{
    if (!tracking)
        return;

    await_feeders(tracking, status);
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        struct feeder *feeder = &tracking->feeders[i];

        if (!feeder->tracker)
            continue;
        pthread_join(feeder->thread, NULL);
        feeder->type->close(feeder->tracker);
        tracked_release(&feeder->run);
    }
    pthread_cond_destroy(&tracking->changed);
    pthread_mutex_destroy(&tracking->lock);
    free(tracking);
}

void tracking_confirm_finished(const struct folder *folder, const struct config *config)
{
    struct error error;
    struct metrics *metrics = overview_metrics(folder, &error);

    if (metrics)
        tracking_finish(start((struct tracked_run){folder, config, metrics, .kept_step = INT64_MAX,
                                                   .state = RUN_FINISHED}),
                        STINT_OK);
    else
        log_warning("%s; trackers may lack some of the run", error.message);
    metrics_destroy(metrics);
}

static enum run_state recorded_state(const struct tracked_run *run)
{
    const json_t *status = json_object_get(last_stint_of(run->status), "status");

    if (has_state(run->status, "running"))
        return RUN_RUNNING;
    if (has_state(run->status, "finished"))
        return RUN_FINISHED;
    if (has_state(run->status, "failed") && json_is_integer(status))
        return state_after((enum stint_status)json_integer_value(status));
    return RUN_STOPPED;
}

static int sync_tracker(const struct tracker_type *type, const struct tracked_run *run,
                        struct error *error)
{
    const char *folder = run->folder->path.text;
    void *tracker = NULL;
    int result = type->open(&tracker, run, error);

    if (tracker) {
        result = type->send(tracker, run, error);
        type->close(tracker);
    }

    if (result < 0)
        error_prepend(error, "%s: %s: ", folder, type->name);
    else if (tracker)
        log_note("%s: %s %s", folder, type->name, result > 0 ? "has caught up" : "needs nothing");
    return result;
}

int tracking_sync(const struct folder *folder, const struct config *config, struct error *error)
{
    const atomic_bool never = false;
    struct tracked_run run = {folder, config, .abandoned = &never, .with_extras = true};
    int result = 0;

    /* In this order, since the metrics reach the disk before the checkpoint that they lead to. */
    run.metrics = tracked_read(&run, error) == 0 ? overview_metrics(folder, error) : NULL;
    if (run.metrics) {
        run.state = recorded_state(&run);
        json_decref(overview_find_gap(folder, run.status, run.metrics,
                                      (int64_t)number_in(run.status, "checkpoint_step")));
    }

    for (size_t i = 0; run.metrics && i < COUNT_OF(TYPES); i++) {
        struct error failure;

        if (sync_tracker(TYPES[i], &run, &failure) >= 0)
            continue;
        if (result < 0)
            log_note("%s", error->message);
        *error = failure;
        result = -1;
    }

    result = run.metrics ? result : -1;
    metrics_destroy(run.metrics);
    tracked_release(&run);
    return result;
}
