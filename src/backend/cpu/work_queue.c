#include "backend/cpu/work_queue.h"

#include "backend/cpu/kernel.h"

#include <stdatomic.h>
#include <stdlib.h>

enum errand_kind {
    ERRAND_AWAIT,
    ERRAND_SUM,
    ERRAND_TRANSFERS
};

struct errand {
    enum errand_kind kind;
    size_t first; /* the event, or the place among the sums or the transfers */
    size_t count; /* of a sum's pieces, or of transfers */
    atomic_size_t taken;
    atomic_size_t done;
};

/* The arrays reach their sizes in the first step. */
struct work_queue {
    const struct cluster *cluster;
    atomic_size_t current;
    bool under_way; /* the current errand's transfers */

    struct errand *errands;
    size_t count;
    size_t capacity;
    struct sum *sums;
    size_t sum_count;
    size_t sum_capacity;
    struct transfer *transfers;
    size_t transfer_count;
    size_t transfer_capacity;
    atomic_bool *events;
    size_t event_count;
    size_t event_capacity;
};

struct work_queue *work_queue_create(const struct cluster *cluster, struct error *error)
{
    struct work_queue *work_queue = memory_allocate(1, sizeof *work_queue, error);

    if (work_queue)
        work_queue->cluster = cluster;
    return work_queue;
}

void work_queue_destroy(struct work_queue *work_queue)
{
    if (!work_queue)
        return;

    free(work_queue->events);
    free(work_queue->transfers);
    free(work_queue->sums);
    free(work_queue->errands);
    free(work_queue);
}

static bool make_room(void *array, size_t *capacity, size_t needed, size_t size)
{
    struct error ignored;

    return memory_reserve(array, capacity, needed, size, &ignored) == 0;
}

static bool add(struct work_queue *work_queue, enum errand_kind kind, size_t first, size_t count)
{
    if (!make_room(&work_queue->errands, &work_queue->capacity, work_queue->count + 1,
                   sizeof *work_queue->errands))
        return false;

    work_queue->errands[work_queue->count++] = (struct errand){kind, first, .count = count};
    return true;
}

bool work_queue_add_await(struct work_queue *work_queue, int event)
{
    if (!make_room(&work_queue->events, &work_queue->event_capacity, (size_t)event + 1,
                   sizeof *work_queue->events))
        return false;

    while (work_queue->event_count <= (size_t)event)
        atomic_init(&work_queue->events[work_queue->event_count++], false);
    return add(work_queue, ERRAND_AWAIT, (size_t)event, 0);
}

bool work_queue_add_sum(struct work_queue *work_queue, const struct sum *sum)
{
    if (sum->count == 0)
        return true;
    if (!make_room(&work_queue->sums, &work_queue->sum_capacity, work_queue->sum_count + 1,
                   sizeof *sum))
        return false;

    work_queue->sums[work_queue->sum_count] = *sum;
    return add(work_queue, ERRAND_SUM, work_queue->sum_count++, cpu_sum_pieces(sum));
}

bool work_queue_add_transfers(struct work_queue *work_queue, const struct transfer *transfers,
                              size_t count)
{
    const size_t first = work_queue->transfer_count;

    if (count == 0)
        return true;
    if (!make_room(&work_queue->transfers, &work_queue->transfer_capacity, first + count,
                   sizeof *transfers))
        return false;

    memcpy(work_queue->transfers + first, transfers, count * sizeof *transfers);
    work_queue->transfer_count += count;
    return add(work_queue, ERRAND_TRANSFERS, first, count);
}

void work_queue_record_event(struct work_queue *work_queue, int event)
{
    if ((size_t)event < work_queue->event_count)
        work_queue->events[event] = true;
}

static bool help_with_sum(struct work_queue *work_queue, struct errand *errand)
{
    for (size_t piece;
         errand->taken < errand->count && (piece = errand->taken++) < errand->count;) {
        cpu_sum_piece(&work_queue->sums[errand->first], piece);
        errand->done++;
    }
    return errand->done == errand->count;
}

static void begin_transfers(struct work_queue *work_queue, const struct errand *errand)
{
    if (!work_queue->under_way)
        cluster_begin_transfer(work_queue->cluster, work_queue->transfers + errand->first,
                               errand->count);
    work_queue->under_way = true;
}

static bool move_transfers_on(struct work_queue *work_queue, const struct errand *errand)
{
    begin_transfers(work_queue, errand);
    work_queue->under_way = !cluster_try_transfer(work_queue->cluster);
    return !work_queue->under_way;
}

void work_queue_serve(struct work_queue *work_queue, bool on_main_thread)
{
    for (size_t index; (index = work_queue->current) < work_queue->count;) {
        struct errand *errand = &work_queue->errands[index];
        bool done;

        if (errand->kind == ERRAND_AWAIT)
            done = work_queue->events[errand->first];
        else if (errand->kind == ERRAND_SUM)
            done = help_with_sum(work_queue, errand);
        else
            done = on_main_thread && move_transfers_on(work_queue, errand);

        if (!done)
            return;
        atomic_compare_exchange_strong(&work_queue->current, &index, index + 1);
    }
}

/* A worker that begins a sum stays until all its pieces are taken, so none is half done. */
void work_queue_finish(struct work_queue *work_queue, struct thread_team team)
{
    for (size_t index = work_queue->current; index < work_queue->count; index++) {
        const struct errand *errand = &work_queue->errands[index];

        if (errand->kind == ERRAND_SUM && errand->done == 0) {
            cpu_sum(&work_queue->sums[errand->first], team);
        } else if (errand->kind == ERRAND_TRANSFERS) {
            begin_transfers(work_queue, errand);
            cluster_end_transfer(work_queue->cluster);
            work_queue->under_way = false;
        }
    }
    work_queue->current = 0;
    work_queue->count = work_queue->sum_count = work_queue->transfer_count =
        work_queue->event_count = 0;
}
