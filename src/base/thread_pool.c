#include "base/thread_pool.h"

#include "base/clock.h"
#include "base/memory.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Longer than the gaps within a step, since waking a sleeper takes tens of microseconds. */
#define AWAKE_SECONDS 300e-6

enum {
    CACHE_LINE = 64
};

/* The threads that work on a job are spread evenly over its team. */
struct job {
    struct thread_team team;
    int working;
    thread_pool_task *task;
    void *context;
    size_t pieces;
    bool in_runs;
    atomic_size_t next_piece; /* unless in runs */
    sem_t done;
};

struct member {
    _Alignas(CACHE_LINE) sem_t called;
    struct job *job; /* NULL tells it to leave */
    int place;       /* among those that work on it */
    pthread_t thread;
    _Alignas(CACHE_LINE) atomic_size_t next_in_run;
};

struct thread_pool {
    int size;
    struct member members[]; /* the first stands for the calling thread */
};

static void wait_for(sem_t *semaphore)
{
    const double bedtime = clock_seconds() + AWAKE_SECONDS;

    while (sem_trywait(semaphore) != 0) {
        if (clock_seconds() < bedtime)
            sched_yield();
        else if (sem_wait(semaphore) == 0)
            return;
    }
}

static int number_at(const struct job *job, int place)
{
    return job->team.first + place * job->team.size / job->working;
}

static struct member *member_at(const struct job *job, int place)
{
    return &job->team.pool->members[number_at(job, place)];
}

static size_t run_start(const struct job *job, int place)
{
    return (size_t)place * job->pieces / (size_t)job->working;
}

/* No thread takes another's first piece, so that a worker's memory stays in one thread's caches. */
static void work(struct job *job, int place)
{
    const int member = number_at(job, place);

    if (!job->in_runs) {
        for (size_t piece = (size_t)place; piece < job->pieces; piece = job->next_piece++)
            job->task(job->context, piece, member);
        return;
    }

    job->task(job->context, run_start(job, place), member);
    for (int i = 0; i < job->working; i++) {
        const int owner = (place + i) % job->working;
        const size_t end = run_start(job, owner + 1);
        atomic_size_t *next = &member_at(job, owner)->next_in_run;

        for (size_t piece; *next < end && (piece = (*next)++) < end;)
            job->task(job->context, piece, member);
    }
}

static void *serve(void *argument)
{
    struct member *member = argument;

    for (wait_for(&member->called); member->job; wait_for(&member->called)) {
        work(member->job, member->place);
        sem_post(&member->job->done);
    }
    return NULL;
}

struct thread_pool *thread_pool_create(int size, struct error *error)
{
    struct thread_pool *pool = memory_allocate_aligned(
        ROUND_UP(sizeof *pool + (size_t)size * sizeof(struct member), MEMORY_ALIGNMENT), error);

    if (!pool)
        return NULL;

    for (pool->size = 1; pool->size < size; pool->size++) {
        struct member *member = &pool->members[pool->size];

        sem_init(&member->called, 0, 0);
        const int cause = pthread_create(&member->thread, NULL, serve, member);
        if (cause != 0) {
            error_describe(error, STINT_FAILED, "cannot start %d threads: %s; lower run.threads",
                           size, strerror(cause));
            thread_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void thread_pool_destroy(struct thread_pool *pool)
{
    if (!pool)
        return;

    for (int i = 1; i < pool->size; i++) {
        pool->members[i].job = NULL;
        sem_post(&pool->members[i].called);
        pthread_join(pool->members[i].thread, NULL);
    }
    free(pool);
}

static void run_job(struct job *job)
{
    job->working = (int)MIN_OF((size_t)job->working, job->pieces);
    if (job->working <= 1) {
        for (size_t piece = 0; piece < job->pieces; piece++)
            job->task(job->context, piece, job->team.first);
        return;
    }

    sem_init(&job->done, 0, 0);
    job->next_piece = (size_t)job->working;
    for (int place = 0; job->in_runs && place < job->working; place++)
        member_at(job, place)->next_in_run = run_start(job, place) + 1;
    for (int place = 1; place < job->working; place++) {
        struct member *member = member_at(job, place);

        member->job = job;
        member->place = place;
        sem_post(&member->called);
    }

    work(job, 0);
    for (int place = 1; place < job->working; place++)
        wait_for(&job->done);
    sem_destroy(&job->done);
}

void thread_pool_run(struct thread_pool *pool, int max_members, size_t pieces,
                     thread_pool_task *task, void *context)
{
    const int working = pool ? (int)MIN_OF((size_t)MIN_OF(pool->size, max_members), pieces) : 1;

    run_job(&(struct job){{pool, 0, working}, working, task, context, pieces});
}

struct thread_team thread_pool_team(struct thread_pool *pool, int teams, int index)
{
    const int first = index * pool->size / teams;

    return (struct thread_team){pool, first, (index + 1) * pool->size / teams - first};
}

void thread_pool_lead(struct thread_pool *pool, int teams, thread_pool_task *task, void *context)
{
    run_job(&(struct job){{pool, 0, pool->size}, teams, task, context, (size_t)teams});
}

void thread_team_run(struct thread_team team, size_t pieces, thread_pool_task *task, void *context)
{
    run_job(&(struct job){team, team.size, task, context, pieces, true});
}
