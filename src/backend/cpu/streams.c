#include "backend/cpu/streams.h"

#include "backend/cpu/kernel.h"
#include "backend/cpu/program.h"

struct assignment {
    const struct cpu_backend *cpu;
    int workers;
    backend_task *task;
    void *context;
};

/* The pool's own threads stay pinned. The calling one is freed again, since the threads that it
 * starts inherit its CPUs. */
static void run_worker(void *context, size_t worker, int member)
{
    const struct assignment *assignment = context;
    const struct pins *pins = member == 0 ? assignment->cpu->pins : NULL;

    pins_hold(pins, member);
    assignment->task(assignment->context, (int)worker);
    pins_let_go(pins);
}

void cpu_each_worker(struct backend *backend, int workers, backend_task *task, void *context)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;

    cpu->teams = workers;
    thread_pool_lead(cpu->pool, workers, run_worker,
                     &(struct assignment){cpu, workers, task, context});
    cpu->teams = 0;
}

/* Runs the workers that were put off, and the work queue. From then on, work is done as it is
 * queued.
 */
static void catch_up(struct cpu_backend *cpu)
{
    const struct assignment *put_off = cpu->put_off;

    if (!put_off)
        return;

    cpu->put_off = NULL;
    cpu_each_worker(&cpu->backend, put_off->workers, put_off->task, put_off->context);
    work_queue_finish(cpu->work_queue, cpu_stream_team(&cpu->backend, STREAM_MAIN));
}

/* A rank that is alone has nothing to wait for. */
void cpu_overlap(struct backend *backend, int workers, backend_task *task, backend_task *meanwhile,
                 void *context)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;
    const struct assignment assignment = {cpu, workers, task, context};

    cpu->put_off = &assignment;
    if (backend->options.cluster->size == 1)
        catch_up(cpu);
    meanwhile(context, 0);
    catch_up(cpu);
}

void cpu_record_event(struct backend *backend, int stream, int event)
{
    if (stream >= STREAM_WORKERS)
        work_queue_record_event(((struct cpu_backend *)backend)->work_queue, event);
}

void cpu_await(struct backend *backend, int stream, int event)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;

    if (stream == STREAM_MAIN && cpu->put_off && !work_queue_add_await(cpu->work_queue, event))
        catch_up(cpu);
}

void cpu_queue_sum(struct backend *backend, int stream, const struct sum *sum)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;

    if (stream == STREAM_MAIN && cpu->put_off && work_queue_add_sum(cpu->work_queue, sum))
        return;

    if (stream == STREAM_MAIN)
        catch_up(cpu);
    cpu_sum(sum, cpu_stream_team(backend, stream));
}

void cpu_transfer(struct backend *backend, const struct transfer *transfers, size_t count)
{
    struct cpu_backend *cpu = (struct cpu_backend *)backend;

    if (cpu->put_off && work_queue_add_transfers(cpu->work_queue, transfers, count))
        return;

    catch_up(cpu);
    cluster_transfer(backend->options.cluster, transfers, count);
}

/* Open MPI's all-reduce in the background takes a slower way than the one that waits. */
void cpu_all_reduce(struct backend *backend, float *values, size_t count)
{
    catch_up((struct cpu_backend *)backend);
    cluster_sum_floats(backend->options.cluster, values, count);
}
