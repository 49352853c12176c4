#include "train/feed.h"

#include <stdlib.h>

/* Sharded ranks train on a run of slots from each round. */
static int list_runs(struct feed *feed, const struct engine *engine, struct error *error)
{
    const struct exchange_options *exchange = &engine->layout.exchange;

    feed->run_starts = memory_allocate((size_t)exchange_rounds(exchange), sizeof(int), error);
    for (int round = 0; feed->run_starts && round < exchange_rounds(exchange); round++)
        feed->run_starts[round] = exchange_round_slots(exchange, round).first *
                                  engine->resolved->plan_options.micro_batch;
    return feed->run_starts ? 0 : -1;
}

int feed_open(struct feed *feed, const struct engine *engine, int set, int64_t first_batch,
              int64_t end_batch, struct error *error)
{
    struct backend *backend = engine->backend;
    const struct layout *layout = &engine->layout;
    const struct plan_options *sizes = &engine->resolved->plan_options;
    const size_t bytes = MAX_OF(LOADER_BUFFERS * layout->batch.bytes, 1);

    *feed = (struct feed){backend, backend->type->allocate_host(backend, bytes, error), NULL};
    if (!feed->buffers ||
        (set == DATA_TRAIN && layout->shard != SHARD_NONE &&
         !engine->resolved->plan_options.forward_only && list_runs(feed, engine, error) < 0))
        return -1;

    const struct loader_options options = {
        .set = set,
        .batch_size = sizes->batch,
        .first = layout->slots.first * sizes->micro_batch,
        .count = span_size(layout->slots) * sizes->micro_batch,
        .run_starts = feed->run_starts,
        .run = layout->round_workers * sizes->micro_batch,
        .first_batch = first_batch,
        .end_batch = end_batch,
        .threads = backend->options.threads,
        .buffers = feed->buffers,
    };
    feed->loader = loader_create(engine->resolved->data, &options, error);
    return feed->loader ? 0 : -1;
}

void feed_close(struct feed *feed)
{
    loader_destroy(feed->loader);
    free(feed->run_starts);
    if (feed->backend)
        feed->backend->type->release_host(feed->backend, feed->buffers);
    *feed = (struct feed){0};
}

int supply_open(struct supply *supply, struct engine *engine, int64_t step, int64_t last_step,
                struct error *error)
{
    int64_t taken[MAX_TASKS];

    *supply = (struct supply){.task_schedule = &engine->resolved->task_schedule};
    task_schedule_count(supply->task_schedule, step, taken);

    /* At most, a task is taken at every step. */
    for (int i = 0; i < supply->task_schedule->task_count; i++) {
        if (feed_open(&supply->feeds[i], engine_task(engine, i), DATA_TRAIN, taken[i],
                      taken[i] + last_step - step, error) < 0)
            return -1;
    }
    return 0;
}

void supply_close(struct supply *supply)
{
    for (size_t i = 0; i < COUNT_OF(supply->feeds); i++)
        feed_close(&supply->feeds[i]);
}

int supply_take(struct supply *supply, int64_t step, struct error *error)
{
    const struct task_range range = task_schedule_at(supply->task_schedule, step);

    for (int i = range.first; i < range.end; i++) {
        if (loader_take(supply->feeds[i].loader, &supply->batches[i], error) < 0)
            return -1;
    }
    return 0;
}

void supply_give_back(struct supply *supply, int64_t step)
{
    const struct task_range range = task_schedule_at(supply->task_schedule, step);

    for (int i = range.first; i < range.end; i++)
        loader_give_back(supply->feeds[i].loader);
}
