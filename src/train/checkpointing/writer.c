#include "train/checkpointing/writer.h"

#include "base/clock.h"
#include "cluster/slurm/time_limit.h"
#include "store/checkpoint/parts.h"
#include "train/checkpointing/retry.h"
#include "train/checkpointing/snapshot.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define METRICS_SECONDS 2

#define PIECE_FLOATS ((size_t)1 << 20)

#define GUESSED_BYTES_A_SECOND 1e8

/* How much of a slow checkpoint is still expected of the next. */
#define SLOWNESS_KEPT 0.75

struct checkpoint_writer {
    const struct folder *folder;
    struct metrics *metrics;
    struct checkpoint_arrays snapshot;
    size_t state_floats;
    size_t kept_floats; /* of optimizer space */
    size_t rank_bytes;  /* the most that one rank writes */
    int64_t keep;
    int64_t step_before_decay;
    double retry_seconds;
    char digest[sizeof((struct checkpoint_header){0}.digest)];
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct save *queue; /* the first is being written */
    size_t unprovided;  /* pieces of the snapshot */
    bool has_pruned;
    bool closing;
    int result;
    struct error error;
};

void save_destroy(struct save *save)
{
    if (!save)
        return;

    free(save->replicas);
    extras_release(&save->contents.extras);
    extras_release(&save->contents.texts);
    free(save);
}

int save_compare_replicas(struct replica *replicas, int ranks, const struct model *model,
                          const float *state, int64_t step, struct error *error)
{
    if (replicas_compare(replicas, ranks, model, state, error) == 0)
        return 0;
    error_append(error,
                 " after step %" PRId64 ", so they were not saved; if that happens again, "
                 "suspect the hardware, and exclude that host",
                 step);
    return -1;
}

/* Parts have been checked by their writers. */
static int check(const struct save *save, struct error *error)
{
    const struct checkpoint_arrays *arrays = &save->contents.arrays;
    const int64_t step = save->contents.header.step;
    struct stored_list list;

    if (save->contents.parts)
        return 0;
    if (save->replicas && save_compare_replicas(save->replicas, save->ranks, arrays->model,
                                                arrays->state, step, error) < 0)
        return -1;

    int result = stored_list(&list, arrays, error);
    for (size_t i = 0; result == 0 && i < list.count; i++)
        result = snapshot_check_finite(arrays->model, list.items[i].tensor, list.items[i].values,
                                       step, error);
    free(list.items);
    return result;
}

static int save_metrics(const struct checkpoint_writer *writer, struct error *error)
{
    return metrics_save(writer->metrics, folder_file(writer->folder, FOLDER_METRICS).text, error);
}

/* The metrics go first: rows past a run's newest checkpoint are dropped when it resumes. */
static int write_files(void *context, struct error *error)
{
    const struct checkpoint_writer *writer = context;
    struct save *save = writer->queue;
    const struct folder *folder = writer->folder;
    const int64_t step = save->contents.header.step;
    const struct path path = save->name_count > 0 ? folder_file(folder, save->names[0].text)
                                                  : folder_checkpoint(folder, step);

    if (save_metrics(writer, error) < 0 || checkpoint_write(path.text, &save->contents, error) < 0)
        return -1;
    for (size_t i = 1; i < save->name_count; i++) {
        if (file_link(path.text, folder_file(folder, save->names[i].text).text, error) < 0)
            return -1;
    }
    if (save->name_count > 0 && save->contents.parts && !save->hurried)
        folder_sweep(folder);
    if (save->name_count > 0)
        return 0;

    if ((step == writer->step_before_decay &&
         file_link(path.text, folder_file(folder, FOLDER_BEFORE_DECAY).text, error) < 0) ||
        folder_adopt_checkpoint(folder, step, error) < 0)
        return -1;
    if (!save->hurried)
        folder_prune(folder, writer->keep);
    return 0;
}

/* From a measurement, in this stint or an earlier one, or else from the size. */
static void foretell_time(const struct checkpoint_writer *writer)
{
    const double measured = metrics_checkpoint_seconds(writer->metrics);

    time_limit_note_checkpoint(measured > 0 ? measured
                                            : (double)writer->rank_bytes / GUESSED_BYTES_A_SECOND);
}

static int carry_out(struct checkpoint_writer *writer, struct save *save, struct error *error)
{
    const double began = clock_seconds() - save->spent_seconds;

    if (check(save, error) < 0 || retry_write(write_files, writer, writer->folder->path.text,
                                              writer->retry_seconds, error) < 0)
        return -1;

    metrics_set_checkpoint_seconds(
        writer->metrics,
        fmax(clock_seconds() - began, SLOWNESS_KEPT * metrics_checkpoint_seconds(writer->metrics)));
    foretell_time(writer);
    if (save->name_count == 0) {
        metrics_set_durable_step(writer->metrics, save->contents.header.step);
        memcpy(writer->digest, save->contents.header.digest, sizeof writer->digest);
    }
    return 0;
}

static void provide_piece(float *floats, size_t count, size_t piece)
{
    const size_t first = piece * PIECE_FLOATS;

    if (first < count)
        memory_provide(floats + first, MIN_OF(PIECE_FLOATS, count - first) * sizeof *floats);
}

/* Holding the lock. A piece at a time, so that no save waits for long. */
static void provide_next(struct checkpoint_writer *writer)
{
    const size_t piece = --writer->unprovided;

    pthread_mutex_unlock(&writer->lock);
    provide_piece(writer->snapshot.state, writer->state_floats, piece);
    provide_piece(writer->snapshot.moments, writer->kept_floats, piece);
    pthread_mutex_lock(&writer->lock);
}

/* Holding the lock. Returns NULL when it is time for the metrics, or to close. */
static struct save *await_save(struct checkpoint_writer *writer)
{
    const struct timespec deadline = clock_moment(clock_seconds() + METRICS_SECONDS);

    while (!writer->queue && !writer->closing) {
        if (writer->unprovided > 0)
            provide_next(writer);
        else if (pthread_cond_timedwait(&writer->changed, &writer->lock, &deadline) != 0)
            break;
    }
    return writer->queue;
}

static void *serve(void *context)
{
    struct checkpoint_writer *writer = context;
    struct error error;

    folder_prune(writer->folder, writer->keep);

    pthread_mutex_lock(&writer->lock);
    writer->has_pruned = true;
    pthread_cond_broadcast(&writer->changed);
    for (struct save *save; (save = await_save(writer)) || !writer->closing;) {
        int result = writer->result;

        pthread_mutex_unlock(&writer->lock);
        /* If the metrics cannot be saved now, the next checkpoint says so. */
        if (!save)
            save_metrics(writer, &error);
        else if (result == 0)
            result = carry_out(writer, save, &writer->error);
        pthread_mutex_lock(&writer->lock);

        writer->result = result;
        writer->queue = save ? save->next : writer->queue;
        save_destroy(save);
        pthread_cond_broadcast(&writer->changed);
    }
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

static void release(struct checkpoint_writer *writer)
{
    pthread_cond_destroy(&writer->changed);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

struct checkpoint_writer *checkpoint_writer_create(const struct resolved_run *resolved,
                                                   const struct checkpoint_arrays *snapshot,
                                                   size_t rank_bytes, const struct folder *folder,
                                                   struct metrics *metrics, struct error *error)
{
    struct checkpoint_writer *writer = memory_allocate(1, sizeof *writer, error);

    if (!writer)
        return NULL;

    writer->rank_bytes = rank_bytes;
    writer->folder = folder;
    writer->metrics = metrics;
    writer->snapshot = *snapshot;
    writer->state_floats = resolved->model->state_count;
    writer->kept_floats = resolved->update.kept_floats;
    writer->step_before_decay = schedule_step_before_decay(&resolved->schedule);
    writer->keep = config_integer(resolved->config, "checkpoint.keep");
    writer->retry_seconds = config_real(resolved->config, "checkpoint.retry_seconds");
    pthread_mutex_init(&writer->lock, NULL);
    clock_init_condition(&writer->changed);

    foretell_time(writer);

    const int cause = pthread_create(&writer->thread, NULL, serve, writer);
    if (cause == 0)
        return writer;
    error_describe(error, STINT_FAILED, "cannot start a thread for checkpoints: %s",
                   strerror(cause));
    release(writer);
    return NULL;
}

void checkpoint_writer_destroy(struct checkpoint_writer *writer)
{
    if (!writer)
        return;

    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    release(writer);
}

void checkpoint_writer_provide_snapshot(struct checkpoint_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->unprovided = DIVIDE_UP(MAX_OF(writer->state_floats, writer->kept_floats), PIECE_FLOATS);
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

void checkpoint_writer_submit(struct checkpoint_writer *writer, struct save *save)
{
    struct save **end = &writer->queue;

    pthread_mutex_lock(&writer->lock);
    while (*end)
        end = &(*end)->next;
    *end = save;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

int checkpoint_writer_poll(struct checkpoint_writer *writer, bool wait, struct error *error)
{
    pthread_mutex_lock(&writer->lock);
    while (wait && writer->queue)
        pthread_cond_wait(&writer->changed, &writer->lock);

    const int result = writer->result < 0 ? -1 : !writer->queue;
    if (result < 0)
        *error = writer->error;
    pthread_mutex_unlock(&writer->lock);
    return result;
}

void checkpoint_writer_await_pruning(struct checkpoint_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    while (!writer->has_pruned)
        pthread_cond_wait(&writer->changed, &writer->lock);
    pthread_mutex_unlock(&writer->lock);
}

const char *checkpoint_writer_digest(const struct checkpoint_writer *writer)
{
    return writer->digest;
}
