#include "train/feed.h"

int feed_open(struct feed *feed, const struct engine *engine, enum split split, int64_t first_batch,
              int64_t end_batch, struct error *error)
{
    struct backend *backend = engine->backend;
    const struct layout *layout = &engine->layout;
    const struct plan_options *sizes = &engine->recipe->plan_options;
    const size_t bytes = MAX_OF(LOADER_BUFFERS * layout->batch.bytes, 1);

    *feed = (struct feed){backend, backend->type->allocate_host(backend, bytes, error), NULL};
    if (!feed->buffers)
        return -1;

    const struct loader_options options = {
        .split = split,
        .batch_size = sizes->batch,
        .first = layout->slots.first * sizes->micro_batch,
        .count = span_size(layout->slots) * sizes->micro_batch,
        .first_batch = first_batch,
        .end_batch = end_batch,
        .threads = backend->options.threads,
        .buffers = feed->buffers,
    };
    feed->loader = loader_create(engine->recipe->data, &options, error);
    return feed->loader ? 0 : -1;
}

void feed_close(struct feed *feed)
{
    loader_destroy(feed->loader);
    if (feed->backend)
        feed->backend->type->release_host(feed->backend, feed->buffers);
    *feed = (struct feed){0};
}
