#include "train/checkpointing/part_writer.h"

#include "train/checkpointing/retry.h"
#include "train/checkpointing/snapshot.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct job {
    const struct part_writer *writer;
    int64_t step;
    size_t part;
    float *values;
};

struct part_writer {
    const struct parts *parts;
    struct checksums *checksums;
    const struct model *model;
    const char *folder;
    double retry_seconds;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *jobs; /* a ring, with a place for each part */
    size_t submitted;
    size_t done;
    bool closing;
    int result;
    struct error error;
};

static int write_once(void *context, struct error *error)
{
    const struct job *job = context;
    const struct part_writer *writer = job->writer;

    return part_write(writer->folder, job->step, &writer->parts->items[job->part], job->values,
                      &writer->checksums[job->part], error);
}

static int carry_out(const struct part_writer *writer, struct job *job, struct error *error)
{
    const struct checkpoint_part *part = &writer->parts->items[job->part];
    const float *values = job->values;

    for (size_t i = 0; i < part->count; values += part->tensors[i++].tensor->count) {
        if (snapshot_check_finite(writer->model, part->tensors[i].tensor, values, job->step,
                                  error) < 0)
            return -1;
    }
    if (part_finish(part, job->values, &writer->checksums[job->part], error) < 0)
        return -1;
    return retry_write(write_once, job, writer->folder, writer->retry_seconds, error);
}

static void *serve(void *context)
{
    struct part_writer *writer = context;

    pthread_mutex_lock(&writer->lock);
    while (writer->done < writer->submitted || !writer->closing) {
        if (writer->done == writer->submitted) {
            pthread_cond_wait(&writer->changed, &writer->lock);
            continue;
        }

        struct job job = writer->jobs[writer->done % writer->parts->count];
        int result = writer->result;

        pthread_mutex_unlock(&writer->lock);
        if (result == 0)
            result = carry_out(writer, &job, &writer->error);
        free(job.values);
        pthread_mutex_lock(&writer->lock);

        writer->result = result;
        writer->done++;
        pthread_cond_broadcast(&writer->changed);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

struct part_writer *part_writer_create(const struct parts *parts, struct checksums *checksums,
                                       const struct model *model, const char *folder,
                                       double retry_seconds, struct error *error)
{
    struct part_writer *writer = memory_allocate(1, sizeof *writer, error);

    if (!writer)
        return NULL;

    *writer =
        (struct part_writer){.parts = parts,
                             .model = model,
                             .folder = folder,
                             .retry_seconds = retry_seconds,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER,
                             .jobs = memory_allocate(parts->count, sizeof(struct job), error)};
    writer->checksums = checksums;
    if (writer->jobs) {
        const int cause = pthread_create(&writer->thread, NULL, serve, writer);

        if (cause == 0)
            return writer;
        error_describe(error, STINT_FAILED, "cannot start a thread for a checkpoint's parts: %s",
                       strerror(cause));
    }
    free(writer->jobs);
    free(writer);
    return NULL;
}

void part_writer_destroy(struct part_writer *writer)
{
    if (!writer)
        return;

    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    free(writer->jobs);
    free(writer);
}

void part_writer_submit(struct part_writer *writer, int64_t step, size_t part, float *values)
{
    pthread_mutex_lock(&writer->lock);
    struct job *job = &writer->jobs[writer->submitted++ % writer->parts->count];

    *job = (struct job){writer, step, part};
    job->values = values;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

int part_writer_poll(struct part_writer *writer, bool wait, struct error *error)
{
    pthread_mutex_lock(&writer->lock);
    while (wait && writer->done < writer->submitted)
        pthread_cond_wait(&writer->changed, &writer->lock);

    const int result = writer->result < 0 ? -1 : writer->done == writer->submitted;
    if (result < 0)
        *error = writer->error;
    pthread_mutex_unlock(&writer->lock);
    return result;
}
