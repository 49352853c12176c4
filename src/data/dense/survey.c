#include "data/dense/survey.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "cluster/signals.h"
#include "cluster/watchdog.h"
#include "data/fold_assignment.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    PATIENT_SECONDS = 10,
    MAX_PIECES = 1024
};

struct survey {
    const struct dense_set *set;
    survey_task *task;
    void *context;
    int64_t first;
    int64_t count;
    int64_t pieces;
    double started;

    pthread_mutex_t lock;
    _Atomic int64_t end; /* the first sample that has ended the survey */
    int result;
    struct error *error;
};

int64_t survey_share(const struct dense_set *set, int rank, const struct cluster *cluster)
{
    return fold_share(set->set.facts->samples, rank, cluster->size);
}

static int check_signals(const struct survey *survey, struct error *error)
{
    const unsigned signals = signals_received();

    if (!signals || clock_seconds() - survey->started < PATIENT_SECONDS)
        return 0;
    return error_set(error, signals_status(signals),
                     "stopped by %s while reading %s; the next stint begins that again",
                     signals_name(signals), survey->set->set.origin);
}

static void run_piece(void *context, size_t piece, int member)
{
    struct survey *survey = context;
    const int64_t end =
        survey->first + fold_share(survey->count, (int64_t)piece + 1, survey->pieces);
    int64_t sample = survey->first + fold_share(survey->count, (int64_t)piece, survey->pieces);
    struct error error;
    int result = 0;

    (void)member;
    for (; sample < MIN_OF(end, survey->end); sample++) {
        result = check_signals(survey, &error);
        if (result == 0)
            result = survey->task(survey->set, sample, survey->context, &error);
        watchdog_progress();
        if (result != 0)
            break;
    }

    pthread_mutex_lock(&survey->lock);
    if (result != 0 && sample < survey->end) {
        survey->end = sample;
        survey->result = MIN_OF(result, 0);
        if (result < 0)
            *survey->error = error;
    }
    pthread_mutex_unlock(&survey->lock);
}

int survey_run(const struct dense_set *set, survey_task *task, void *context,
               const struct cluster *cluster, struct error *error)
{
    const struct config *config = set->set.options->config;
    const int64_t first = survey_share(set, cluster->rank, cluster);
    const int64_t count = survey_share(set, cluster->rank + 1, cluster) - first;
    const int64_t allowed = config && config_has(config, "data.threads")
                                ? config_integer(config, "data.threads")
                                : cluster->cpus;
    const int threads = (int)MAX_OF(MIN_OF(allowed, count), 1);
    struct survey survey = {set,
                            task,
                            context,
                            first,
                            count,
                            MIN_OF(count, MAX_PIECES),
                            clock_seconds(),
                            PTHREAD_MUTEX_INITIALIZER,
                            INT64_MAX,
                            .error = error};
    struct thread_pool *pool = threads > 1 ? thread_pool_create(threads, error) : NULL;

    if (threads > 1 && !pool)
        survey.result = -1;
    else
        thread_pool_run(pool, threads, (size_t)survey.pieces, run_piece, &survey);
    thread_pool_destroy(pool);
    return cluster_agree(cluster, survey.result, error);
}
