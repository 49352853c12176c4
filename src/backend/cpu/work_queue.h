/* The work queue: what the main stream has queued while the workers compute. No thread is spare for
 * it, so the workers see to it between their operations. Any of them helps with a sum, and the
 * first, whose thread alone may call MPI, moves the transfers on. Private to src/backend/cpu/. */
#ifndef STINT_BACKEND_CPU_WORK_QUEUE_H
#define STINT_BACKEND_CPU_WORK_QUEUE_H

#include "backend/backend.h"
#include "base/thread_pool.h"

struct work_queue;

struct work_queue *work_queue_create(const struct cluster *cluster, struct error *error);
void work_queue_destroy(struct work_queue *work_queue);

/* While no worker runs. These return false, and add nothing, if memory is short. */
bool work_queue_add_await(struct work_queue *work_queue, int event);
bool work_queue_add_sum(struct work_queue *work_queue, const struct sum *sum);
bool work_queue_add_transfers(struct work_queue *work_queue, const struct transfer *transfers,
                              size_t count);

/* For the workers, all at once. Serving does what can be done without waiting. */
void work_queue_record_event(struct work_queue *work_queue, int event);
void work_queue_serve(struct work_queue *work_queue, bool on_main_thread);

/* Once the workers are done: does the rest, and leaves it empty. */
void work_queue_finish(struct work_queue *work_queue, struct thread_team team);

#endif
