/* A thread pool: threads that share out pieces of work.
 *
 * OpenMP's idle threads spin for milliseconds, which starves the loader, other ranks, and the
 * thread pool itself wherever cores are shared. These give way at once, and soon sleep. */
#ifndef STINT_BASE_THREAD_POOL_H
#define STINT_BASE_THREAD_POOL_H

#include "base/error.h"

#include <stddef.h>

struct thread_pool;

/* `member` tells apart the threads that run at the same time, and is below their number. In a
 * team it is the number in the whole pool. */
typedef void thread_pool_task(void *context, size_t piece, int member);

/* The calling thread is one of the `size`. */
struct thread_pool *thread_pool_create(int size, struct error *error);
void thread_pool_destroy(struct thread_pool *pool);

/* Calls the task for each piece, on at most `max_members` threads, and returns when all are done.
 * A NULL thread pool is the calling thread alone. */
void thread_pool_run(struct thread_pool *pool, int max_members, size_t pieces,
                     thread_pool_task *task, void *context);

/* Neighbouring members. The first leads, and hands out work to the others. */
struct thread_team {
    struct thread_pool *pool;
    int first;
    int size;
};

/* One of so many teams of nearly equal size, which are no more than the members. */
struct thread_team thread_pool_team(struct thread_pool *pool, int teams, int index);

/* Calls the task for each of those teams at once, on its leader. */
void thread_pool_lead(struct thread_pool *pool, int teams, thread_pool_task *task, void *context);

/* As thread_pool_run(), from the team's leader. Each member begins with a run of neighbouring
 * pieces, so that it finds in its caches what it wrote the last time. */
void thread_team_run(struct thread_team team, size_t pieces, thread_pool_task *task, void *context);

#endif
