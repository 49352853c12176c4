#include "train/checkpointing/checkpointing.h"

#include "base/clock.h"
#include "base/log.h"
#include "train/checkpointing/gather.h"
#include "train/checkpointing/in_parts.h"
#include "train/checkpointing/snapshot.h"
#include "train/checkpointing/snapshot_lending.h"
#include "train/checkpointing/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct h5_shape one_integer = {H5_KIND_INT64, .rank = 0};

static const struct cluster *cluster_of(const struct training *training)
{
    return training->engine->backend->options.cluster;
}

/* Whether rank 0 has the whole state, and writes all of it. */
static bool is_lent(const struct training *training)
{
    return !training->in_parts && training->engine->sharding.mode == SHARD_NONE;
}

int checkpointing_begin(struct training *training, struct error *error)
{
    const struct resolved_run *resolved = training->engine->resolved;
    struct checkpoint_cost cost;

    training->copied_step = -1;
    if (in_parts_create(&training->in_parts, training->engine, training->folder, error) < 0)
        return -1;
    if (!training->metrics)
        return 0;

    if (!is_lent(training))
        snapshot_release(&training->snapshot);
    if ((!is_lent(training) && !training->in_parts &&
         snapshot_allocate(&training->snapshot, resolved, error) < 0) ||
        in_parts_cost(&cost, resolved, training->engine->sharding.mode, cluster_of(training)->size,
                      error) < 0)
        return -1;

    const struct path path = folder_file(training->folder, FOLDER_METRICS);
    metrics_set_durable_step(training->metrics, training->saved_step);
    if (training->saved_step < 0 && metrics_save(training->metrics, path.text, error) < 0)
        return -1;

    training->writer = checkpoint_writer_create(resolved, &training->snapshot, cost.rank_bytes,
                                                training->folder, training->metrics, error);
    return training->writer ? 0 : -1;
}

/* Resuming does not need them, but PyTorch expects one of each batch norm. An imported model
 * has them among its tensors. */
static int put_counters(struct extras *extras, const char *group, const struct model *model,
                        int64_t steps, struct error *error)
{
    for (int i = 0; !model->exported && i < model->layer_count; i++) {
        if (model->layers[i].kind != LAYER_BATCH_NORM)
            continue;

        const char *mean = model->tensors[model->layers[i].tensors[LAYER_MEAN]].name;
        struct extra_name name;

        snprintf(name.text, sizeof name.text, "%s/%.*snum_batches_tracked", group,
                 (int)(strlen(mean) - strlen("running_mean")), mean);
        if (extras_put(extras, name.text, one_integer, &steps, error) < 0)
            return -1;
    }
    return 0;
}

static int put_text(struct extras *texts, const char *name, const char *text, struct error *error)
{
    return extras_put(texts, name, h5_vector(H5_KIND_BYTE, strlen(text)), text, error);
}

static int describe_task(const struct engine *engine, int index,
                         struct checkpoint_contents *contents, struct error *error)
{
    const struct resolved_run *task = resolved_task(engine->resolved, index);
    const char *class_names = data_class_names(task->data);
    int64_t steps = contents->header.step;
    struct extra_name name;

    if (task->task &&
        (backend_download(engine->backend, &steps, engine_optimizer_steps(engine, index),
                          sizeof steps, error) < 0 ||
         extras_put(&contents->extras, extras_name("tasks", task->task, CHECKPOINT_TASK_STEPS).text,
                    one_integer, &steps, error) < 0))
        return -1;

    if (put_counters(&contents->extras, "model", task->model, steps, error) < 0 ||
        (engine->resolved->update.has_average &&
         put_counters(&contents->extras, "ema", task->model, steps, error) < 0))
        return -1;

    snprintf(name.text, sizeof name.text, "%s%sclass_names", task->task ? task->task : "",
             task->task ? "." : "");
    return class_names ? put_text(&contents->texts, name.text, class_names, error) : 0;
}

static int describe(const struct training *training, struct checkpoint_contents *contents,
                    struct error *error)
{
    const struct resolved_run *resolved = training->engine->resolved;
    char *config = config_dump(resolved->config, CONFIG_BINDING, error);
    int result = config ? put_text(&contents->texts, "config", config, error) : -1;

    free(config);
    contents->header = training->header;
    if (result == 0)
        result = extras_merge(&contents->extras, &training->extras, error);
    if (result == 0 && resolved->import)
        result = import_put(resolved->import, contents, error);
    for (int task = 0; result == 0 && task < resolved->task_count; task++)
        result = describe_task(training->engine, task, contents, error);
    return result;
}

/* Collective, with one outcome. Into rank 0's snapshot. */
static int gather_whole(struct training *training, struct error *error)
{
    const struct engine *engine = training->engine;
    const struct checkpoint_arrays arrays =
        training->writer ? training->snapshot : snapshot_elsewhere(engine->resolved);
    struct stored_list list;
    struct gathered_tensor *tensors = stored_list(&list, &arrays, error) < 0
                                          ? NULL
                                          : memory_allocate(list.count, sizeof *tensors, error);

    for (size_t i = 0; tensors && i < list.count; i++)
        tensors[i] = (struct gathered_tensor){&list.items[i], 0, list.items[i].values};

    const int result =
        gather_tensors(engine, tensors, tensors ? list.count : 0, tensors ? 0 : -1, error);
    free(tensors);
    free(list.items);
    return result;
}

/* Collective, with one outcome. */
static int write_parts(struct training *training, struct error *error)
{
    const struct engine *engine = training->engine;
    const int64_t step = training->header.step;

    if (training->writer)
        checkpoint_writer_await_pruning(training->writer);
    if (engine->sharding.mode == SHARD_NONE) {
        struct replica *replicas = replicas_gather(engine, false, 0, error);
        const int result = replicas
                               ? save_compare_replicas(replicas, cluster_of(training)->size,
                                                       engine->resolved->model, NULL, step, error)
                               : -1;

        free(replicas);
        if (result < 0)
            return -1;
    }
    return in_parts_write(training->in_parts, step,
                          training->ending || step == engine->resolved->steps, error);
}

/* On rank 0. */
static int fill_save(struct training *training, struct save *save, bool copied, struct error *error)
{
    const struct in_parts *in_parts = training->in_parts;
    struct checkpoint_contents *contents = &save->contents;

    if (checkpoint_writer_poll(training->writer, !copied, error) < 0)
        return -1;

    if (is_lent(training)) {
        save->began = clock_seconds();
        contents->arrays = lending_arrays(training);
    } else if (in_parts) {
        contents->parts = &in_parts->parts;
        contents->part_checksums = in_parts->checksums;
    } else {
        contents->arrays = training->snapshot;
    }
    save->hurried = training->preempted;
    if ((!copied && lending_prepare(training, is_lent(training), error) < 0) ||
        describe(training, contents, error) < 0)
        return -1;
    save->spent_seconds = clock_seconds() - save->began;
    return 0;
}

static void submit(struct training *training, struct save *save)
{
    struct save **end = &training->unindexed;

    if (!training->in_parts || !training->in_parts->is_pending) {
        checkpoint_writer_submit(training->writer, save);
        return;
    }
    while (*end)
        end = &(*end)->next;
    *end = save;
}

/* The best checkpoints and the numbered one of a step share a copy, or their parts. */
int training_save(struct training *training, const struct phrase *names, size_t name_count,
                  struct error *error)
{
    const struct cluster *cluster = cluster_of(training);
    const bool copied = training->copied_step == training->header.step;
    const bool gathers = !copied && !is_lent(training);

    if (gathers && training_await(training, error) < 0)
        return -1;

    const double began = clock_seconds();
    if (gathers && (training->in_parts ? write_parts : gather_whole)(training, error) < 0)
        return -1;

    struct save *save = memory_allocate(1, sizeof *save, error);
    int result = save ? 0 : -1;

    if (save && training->writer) {
        *save = (struct save){.ranks = cluster->size, .began = began};
        for (; save->name_count < name_count; save->name_count++)
            save->names[save->name_count] = names[save->name_count];
        result = fill_save(training, save, copied, error);
    }

    struct replica *replicas =
        is_lent(training) ? replicas_gather(training->engine, true, result, error) : NULL;
    result = !is_lent(training) ? cluster_agree(cluster, result, error) : replicas ? 0 : -1;
    if (result == 0)
        training->copied_step = training->header.step;
    if (result < 0 || !save || !training->writer) {
        save_destroy(save);
        free(replicas);
        return result;
    }

    save->replicas = replicas;
    submit(training, save);
    return 0;
}

void training_commit(struct training *training)
{
    if (!training->in_parts || !training->in_parts->is_pending)
        return;

    in_parts_collect(training->in_parts);
    for (struct save *save; (save = training->unindexed);) {
        training->unindexed = save->next;
        save->next = NULL;
        save->spent_seconds = clock_seconds() - save->began;
        checkpoint_writer_submit(training->writer, save);
    }
}

static int ask_writer(struct training *training, bool wait, struct error *error)
{
    const int result = training->writer ? checkpoint_writer_poll(training->writer, wait, error) : 0;

    if (result == 1 && checkpoint_writer_digest(training->writer)[0])
        memcpy(training->header.digest, checkpoint_writer_digest(training->writer),
               sizeof training->header.digest);
    return result;
}

int training_poll(struct training *training, struct consensus *consensus, struct error *error)
{
    const int parts = training->in_parts ? in_parts_poll(training->in_parts, false, error) : 1;
    const int result = parts < 0 ? -1 : ask_writer(training, false, error);

    if (training->writer && is_lent(training))
        lending_anticipate(training);
    consensus->writing = parts == 0;
    consensus->saved = result == 1 && !training->unindexed;
    return MIN_OF(result, 0);
}

int training_await(struct training *training, struct error *error)
{
    const struct cluster *cluster = cluster_of(training);

    if (training->in_parts) {
        const int parts = in_parts_poll(training->in_parts, true, error);

        if (cluster_agree(cluster, MIN_OF(parts, 0), error) < 0)
            return -1;
        training_commit(training);
    }
    if (cluster_agree(cluster, MIN_OF(ask_writer(training, true, error), 0), error) < 0)
        return -1;
    cluster_broadcast(cluster, 0, training->header.digest, sizeof training->header.digest);
    return 0;
}

/* The ranks have awaited their writes. Parts that got no index may be what fills the disk. */
static void end_parts(struct training *training, bool whole)
{
    struct error ignored;

    if (training->in_parts && training->writer && (!whole || !training->preempted))
        parts_sweep(training->folder->path.text, &ignored);
    for (struct save *save; (save = training->unindexed); save_destroy(save))
        training->unindexed = save->next;
    in_parts_destroy(training->in_parts);
    training->in_parts = NULL;
}

void checkpointing_end(struct training *training)
{
    struct error error;

    if (!training->writer) {
        end_parts(training, true);
        return;
    }

    const bool whole =
        checkpoint_writer_poll(training->writer, true, &error) == 1 && !training->unindexed;
    const bool finished =
        whole && header_is_final(&training->header, training->engine->resolved->steps);
    const struct path path = folder_file(training->folder, FOLDER_METRICS);

    checkpoint_writer_destroy(training->writer);
    end_parts(training, whole);
    training->writer = NULL;
    training->engine->before_update = NULL;
    if ((finished ? metrics_save_compact : metrics_save)(training->metrics, path.text, &error) <
            0 &&
        whole)
        log_warning("%s; it has the rows up to the last checkpoint", error.message);
}
