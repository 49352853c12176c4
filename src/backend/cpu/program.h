/* Programs on the CPU: the entries of the back end's table that deal with them. Private to
 * src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_PROGRAM_H
#define STINT_BACKEND_CPU_PROGRAM_H

#include "backend/cpu/work_queue.h"
#include "backend/custom.h"
#include "base/pin.h"
#include "base/thread_pool.h"

struct cpu_backend {
    struct backend backend;
    struct thread_pool *pool;
    struct pins *pins; /* NULL unless run.pin_threads */
    int teams;         /* into which the running workers have cut the pool; else 0 */
    struct work_queue *work_queue;
    const struct assignment *put_off; /* workers, while the work queue is filled */
    const struct op *_Atomic failed;  /* an operation that oneDNN could not run */
    struct custom_failure custom_failure;
};

/* The main stream has all the threads, and each worker's an equal share of them. */
static inline struct thread_team cpu_stream_team(const struct backend *backend, int stream)
{
    const struct cpu_backend *cpu = (const struct cpu_backend *)backend;

    return stream < STREAM_WORKERS || cpu->teams == 0
               ? thread_pool_team(cpu->pool, 1, 0)
               : thread_pool_team(cpu->pool, cpu->teams, stream - STREAM_WORKERS);
}

size_t cpu_program_bytes(struct backend *backend, const struct program_options *options);
struct program *cpu_compile(struct backend *backend, const struct program_options *options,
                            struct error *error);
void cpu_discard(struct program *program);
void cpu_refresh(struct program *program, const void *state);
void cpu_run(struct program *program, int stream, size_t first_op, size_t end_op,
             const struct bindings *bindings);

#endif
