/* Threads take pieces of the oldest unfinished batch. They may share their cores with training, so
 * they start and wake only as the work calls for: cheap batches are made a few at a time by one
 * thread, and a thread that finds its work slow wakes another. */
#include "data/load/loader.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "data/load/assembly.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A piece should take about this long: far longer than it takes to hand one out. */
#define PIECE_SECONDS 0.0005

struct job {
    struct assembly assembly;
    int handed_out; /* items */
    int done;
    bool ready;
    bool failed;
    struct error error;
};

struct worker {
    struct loader *loader;
    pthread_t thread;
    struct augment_workspace *workspace;
};

struct loader {
    struct data *data;
    struct loader_options options;
    struct sampler sampler;
    struct worker *workers;
    int max_workers;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work;
    pthread_cond_t has_batch;
    struct job jobs[LOADER_BUFFERS];
    int started;
    int idle;
    bool stopping;
    double item_seconds; /* as last seen */

    /* Batch numbers, in rising order. */
    int64_t oldest_held;
    int64_t next_taken;
    int64_t next_handed_out;
    int64_t next_begun;
};

static struct job *job_of(struct loader *loader, int64_t batch)
{
    return &loader->jobs[batch % LOADER_BUFFERS];
}

static bool has_work(const struct loader *loader)
{
    return loader->next_handed_out < loader->options.end_batch &&
           loader->next_handed_out < loader->oldest_held + LOADER_BUFFERS;
}

static bool batches_are_cheap(const struct loader *loader)
{
    return loader->item_seconds * loader->options.count < PIECE_SECONDS;
}

static void *work(void *context);

static int start_worker(struct loader *loader, struct error *error)
{
    struct worker *worker = &loader->workers[loader->started];

    worker->loader = loader;
    worker->workspace = augment_workspace_create(error);
    if (!worker->workspace)
        return -1;

    const int cause = pthread_create(&worker->thread, NULL, work, worker);
    if (cause != 0) {
        augment_workspace_destroy(worker->workspace);
        return error_failure(error, "cannot start a thread to load data: %s", strerror(cause));
    }
    pthread_setname_np(worker->thread, "stint-loader");
    loader->started++;
    return 0;
}

/* If no more threads can be had, those that there are do the work. */
static void call_for_help(struct loader *loader)
{
    struct error ignored;

    if (loader->idle > 0)
        pthread_cond_signal(&loader->has_work);
    else if (loader->started < loader->max_workers && start_worker(loader, &ignored) < 0)
        loader->max_workers = loader->started;
}

struct piece {
    struct job *job;
    int first;
    int count;
};

static struct piece take_piece(struct loader *loader)
{
    struct job *job = job_of(loader, loader->next_handed_out);

    if (loader->next_begun == loader->next_handed_out) {
        assembly_begin(&job->assembly, &loader->sampler, loader->next_begun++);
        job->handed_out = 0;
        job->done = 0;
    }

    const int left = job->assembly.items - job->handed_out;
    const double affordable = MAX_OF(PIECE_SECONDS / loader->item_seconds, 1);
    const struct piece piece = {job, job->handed_out, (int)MIN_OF(affordable, left)};

    job->handed_out += piece.count;
    if (piece.count == left)
        loader->next_handed_out++;
    return piece;
}

/* Lets go of the lock while it works. */
static void do_piece(struct worker *worker, const struct piece *piece)
{
    struct loader *loader = worker->loader;
    struct job *job = piece->job;
    struct error error;
    int result = 0;

    pthread_mutex_unlock(&loader->lock);
    const double start = clock_seconds();
    for (int i = 0; i < piece->count && result == 0; i++)
        result = assembly_do_item(&job->assembly, piece->first + i, worker->workspace, &error);
    const double seconds = clock_seconds() - start;
    pthread_mutex_lock(&loader->lock);

    /* Smoothed, since one item may wait for a page that the next finds there. */
    if (piece->count > 0)
        loader->item_seconds = (loader->item_seconds + seconds / piece->count) / 2 + 1e-9;
    if (result < 0 && !job->failed) {
        job->failed = true;
        job->error = error;
    }
    job->done += piece->count;
}

static void finish_job(struct loader *loader, struct job *job)
{
    if (!job->failed) {
        pthread_mutex_unlock(&loader->lock);
        assembly_finish(&job->assembly);
        pthread_mutex_lock(&loader->lock);
    }
    job->ready = true;
    pthread_cond_signal(&loader->has_batch);
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct loader *loader = worker->loader;

    pthread_mutex_lock(&loader->lock);
    while (!loader->stopping) {
        if (!has_work(loader)) {
            loader->idle++;
            pthread_cond_wait(&loader->has_work, &loader->lock);
            loader->idle--;
            continue;
        }

        const struct piece piece = take_piece(loader);
        if (has_work(loader) && !batches_are_cheap(loader))
            call_for_help(loader);

        do_piece(worker, &piece);
        if (piece.job->done == piece.job->assembly.items)
            finish_job(loader, piece.job);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

static int set_up(struct loader *loader, struct data *data, struct error *error)
{
    const struct loader_options *options = &loader->options;
    const struct sample_shape *shape = data_sample_shape(data);

    if (options->set == DATA_TRAIN && data_epoch_samples(data) < options->batch_size)
        return error_input(error, "the training set has %s samples, fewer than a batch of %d",
                           text_count(data_epoch_samples(data)).text, options->batch_size);
    if (options->count > 0 &&
        data_prepare(data, options->set, options->batch_size, options->count, error) < 0)
        return -1;

    for (size_t i = 0; i < LOADER_BUFFERS; i++) {
        struct assembly *assembly = &loader->jobs[i].assembly;

        assembly->data = data;
        assembly->options = options;
        assembly->buffer = (char *)options->buffers + i * batch_layout(shape, options->count).bytes;
        if (data->augment && augment_mixes(data->augment) &&
            !(assembly->partner =
                  memory_allocate(1, batch_layout(shape, loader_runs(options)).bytes, error)))
            return -1;
    }

    if (options->set == DATA_TRAIN)
        loader->sampler = data_sampler(data, options->batch_size);
    loader->max_workers = data_threads(data, options->threads);
    loader->workers = memory_allocate((size_t)loader->max_workers, sizeof *loader->workers, error);
    if (!loader->workers)
        return -1;

    pthread_mutex_lock(&loader->lock);
    const int result = start_worker(loader, error);
    pthread_mutex_unlock(&loader->lock);
    return result;
}

struct loader *loader_create(struct data *data, const struct loader_options *options,
                             struct error *error)
{
    struct loader *loader = memory_allocate(1, sizeof *loader, error);

    if (!loader)
        return NULL;
    pthread_mutex_init(&loader->lock, NULL);
    pthread_cond_init(&loader->has_work, NULL);
    pthread_cond_init(&loader->has_batch, NULL);

    loader->data = data;
    loader->options = *options;
    loader->item_seconds = PIECE_SECONDS;
    loader->oldest_held = options->first_batch;
    loader->next_taken = options->first_batch;
    loader->next_handed_out = options->first_batch;
    loader->next_begun = options->first_batch;

    if (set_up(loader, data, error) < 0) {
        loader_destroy(loader);
        return NULL;
    }
    return loader;
}

void loader_destroy(struct loader *loader)
{
    if (!loader)
        return;

    pthread_mutex_lock(&loader->lock);
    loader->stopping = true;
    pthread_cond_broadcast(&loader->has_work);
    pthread_mutex_unlock(&loader->lock);

    for (int i = 0; i < loader->started; i++) {
        pthread_join(loader->workers[i].thread, NULL);
        augment_workspace_destroy(loader->workers[i].workspace);
    }
    for (int i = 0; i < LOADER_BUFFERS; i++)
        free(loader->jobs[i].assembly.partner);

    data_rest(loader->data, loader->options.set);

    pthread_cond_destroy(&loader->has_batch);
    pthread_cond_destroy(&loader->has_work);
    pthread_mutex_destroy(&loader->lock);
    free(loader->workers);
    free(loader);
}

/* A thread that is at work goes on while there is any, and finds its own help. */
static void wake_if_needed(struct loader *loader)
{
    const bool runs_low = loader->next_handed_out - loader->next_taken <= 1;

    if (has_work(loader) && (batches_are_cheap(loader) ? runs_low && loader->idle == loader->started
                                                       : loader->idle > 0))
        pthread_cond_signal(&loader->has_work);
}

int loader_take(struct loader *loader, struct batch *batch, struct error *error)
{
    struct job *job = job_of(loader, loader->next_taken);

    if (loader->next_taken >= loader->options.end_batch)
        return error_failure(error, "the loader was asked for a batch past its last");

    pthread_mutex_lock(&loader->lock);
    while (!job->ready) {
        wake_if_needed(loader);
        pthread_cond_wait(&loader->has_batch, &loader->lock);
    }

    const bool failed = job->failed;
    if (failed) {
        *error = job->error;
    } else {
        *batch = (struct batch){.buffer = job->assembly.buffer, .samples = job->assembly.samples};
        job->ready = false;
        loader->next_taken++;
    }
    pthread_mutex_unlock(&loader->lock);
    return failed ? -1 : 0;
}

void loader_give_back(struct loader *loader)
{
    pthread_mutex_lock(&loader->lock);
    loader->oldest_held++;
    wake_if_needed(loader);
    pthread_mutex_unlock(&loader->lock);
}
