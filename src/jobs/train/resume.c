#include "jobs/train/resume.h"

#include "base/log.h"
#include "jobs/request/inherit.h"
#include "jobs/request/migration.h"
#include "jobs/request/schema.h"
#include "jobs/train/branch.h"
#include "jobs/train/config_change.h"
#include "store/checkpoint/data_record.h"
#include "store/run/best.h"
#include "train/checkpointing/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool split_has_changed(const struct config *before, const struct config *after)
{
    const struct config_key *key = NULL;

    while ((key = config_next_change(before, after, key))) {
        if (strstr(key->name, "data.split."))
            return true;
    }
    return false;
}

/* Other data can change the keys that follow from it, and another split changes the data's
 * fingerprint. The error names the cause. */
static int check_unchanged(const struct resumption *own, const struct config *before,
                           const struct folder *folder, const struct resolved_run *resolved,
                           struct error *error)
{
    for (int i = 0; i < resolved->task_count && !split_has_changed(before, resolved->config); i++) {
        const struct resolved_run *task = resolved_task(resolved, i);

        if (data_record_check(&own->header, &own->loaded.extras, task->task, task->data, error) < 0)
            return -1;
    }

    const int result = config_change_check(resolved, before, own->header.step, error);
    if (result < 0)
        config_change_advise(resolved, before, folder, own->path.text, error);
    return result;
}

void resume_release(struct resumption *resumption)
{
    snapshot_release(&resumption->loaded.arrays);
    extras_release(&resumption->loaded.extras);
    *resumption = (struct resumption){.keeps_arrays = resumption->keeps_arrays};
}

static int expect_arrays(struct resumption *resumption, const struct resolved_run *resolved,
                         struct error *error)
{
    resumption->loaded.arrays = snapshot_elsewhere(resolved);
    return resumption->keeps_arrays ? snapshot_allocate(&resumption->loaded.arrays, resolved, error)
                                    : 0;
}

/* Whether the checkpoint had every array that the resolved run needs. */
static int check_fit(const struct resumption *resumption, const struct resolved_run *resolved,
                     struct error *error)
{
    const struct checkpoint_target *loaded = &resumption->loaded;
    const int result = loaded->misfit[0] ? error_input(error, "%s", loaded->misfit)
                                         : snapshot_get_data(&loaded->extras, resolved, error);

    if (result < 0)
        error_prepend(error, "%s: ", resumption->path.text);
    return result;
}

/* Stints that were killed before the first checkpoint have left their config behind. That of a run
 * which has only been submitted is not yet resolved for a device. */
static int check_earlier_config(const struct folder *folder, const struct resolved_run *resolved,
                                struct error *error)
{
    if (folder_awaits_first_stint(folder))
        return 0;

    const struct path path = folder_file(folder, FOLDER_CONFIG);
    char *text = file_read(path.text, SIZE_MAX, NULL, error);
    struct config *before = text ? config_parse(run_schema, path.text, text, error) : NULL;

    /* Like the new config, it takes from a best.h5 what "auto" stood for. */
    const bool changed = before && config_set(before, "run.dir", folder->path.text, error) == 0 &&
                         inherit_from_run(before, error) >= 0 &&
                         config_change_check(resolved, before, 0, error) < 0;

    config_destroy(before);
    free(text);
    if (!changed)
        return 0;

    error_prepend(error, "%s: ", folder->path.text);
    if (!file_exists(folder_file(folder, FOLDER_BEST).text)) {
        log_warning("%s; the run has no checkpoint yet, so it starts over with the new config",
                    error->message);
        return 0;
    }
    error_append(error, "; starting over would replace its " FOLDER_BEST ", so change it back, or "
                        "give a new run another run.dir");
    return -1;
}

static int check_nothing_lost(const struct folder *folder, struct error *error)
{
    struct metrics *metrics =
        metrics_load(folder_file(folder, FOLDER_METRICS).text, INT64_MAX, error);
    const int64_t step = metrics ? metrics_durable_step(metrics) : -1;

    metrics_destroy(metrics);
    if (step <= 0)
        return 0;
    return error_input(error,
                       "%s had a checkpoint at step %" PRId64 ", and now has none; restore one, or "
                       "start over with another run.dir",
                       folder->path.text, step);
}

static int check_own(const struct resumption *own, const struct checkpoint_summary *summary,
                     const struct folder *folder, const struct resolved_run *resolved,
                     struct error *error)
{
    struct config *before = migration_read_config(own->path.text, summary, error);
    const int result = before ? check_unchanged(own, before, folder, resolved, error) : -1;

    config_destroy(before);
    if (result < 0) {
        error_prepend(error, "%s: ", folder->path.text);
        return -1;
    }
    return check_fit(own, resolved, error);
}

/* The file's values are verified when the run ends, and here only if that is behind it, or if
 * pruning could take the checkpoint to rebuild it from. Training does not need the best weights. */
static int mend_bests(const struct resumption *own, const struct folder *folder,
                      const struct resolved_run *resolved, struct error *error)
{
    for (int task = -1; task < (resolved->tasks ? resolved->task_count : 0); task++) {
        const struct best_query query = {folder, &own->header,
                                         task < 0 ? NULL : resolved->tasks[task].task, task};
        const struct best *best = header_best(&own->header, task);
        struct checkpoint_header stored;

        if (!best_exists(best) ||
            (!own->header.concluded && !file_exists(folder_checkpoint(folder, best->step).text) &&
             best_check(&query, &stored, error) == 0) ||
            best_mend(&query, error) == 0)
            continue;
        if (error->status != STINT_BAD_INPUT)
            return -1;
        log_warning("%s; restore it%s", error->message,
                    resume_is_finished(own, resolved)
                        ? ", or train the run again in another run.dir"
                        : ", or the run has no best weights until it beats that score");
    }
    return 0;
}

int resume_find(struct resumption *resumption, const struct folder *folder,
                const struct resolved_run *resolved, struct error *error)
{
    struct resumption own = {resumption->keeps_arrays, .found = true};
    struct checkpoint_summary summary;
    const int found = expect_arrays(&own, resolved, error) < 0
                          ? -1
                          : folder_load_checkpoint(folder, &own.path, &own.loaded, &summary, error);

    if (found <= 0) {
        resume_release(&own);
        if (found < 0 || check_nothing_lost(folder, error) < 0)
            return -1;
        return check_earlier_config(folder, resolved, error);
    }

    own.header = summary.header;
    resume_release(resumption);
    *resumption = own;

    const int result = check_own(resumption, &summary, folder, resolved, error);
    free(summary.config);
    return result == 0 && folder->claim ? mend_bests(resumption, folder, resolved, error) : result;
}

static int check_parent(const struct resumption *resumption, const struct resolved_run *resolved,
                        struct error *error)
{
    if (resumption->header.step >= resolved->steps)
        return error_input(error,
                           "--from: %s is at step %" PRId64 ", and this run ends at step %" PRId64
                           "; raise train.epochs, or use model.weights to start at step 0",
                           resumption->path.text, resumption->header.step, resolved->steps);

    if (check_fit(resumption, resolved, error) < 0) {
        error_prepend(error, "--from: ");
        error_append(error, "; a branch needs the same model and kind of optimizer, whereas "
                            "model.weights takes the weights alone");
        return -1;
    }
    return 0;
}

/* A run's folder stands for its newest checkpoint. */
static int load_parent(struct checkpoint_target *target, struct checkpoint_summary *summary,
                       struct path *path, const char *parent, struct error *error)
{
    struct folder folder;

    if (folder_locate(&folder, parent, error) < 0)
        return -1;

    *path = folder.path;
    if (!file_is_folder(parent))
        return checkpoint_load(parent, target, summary, error);
    if (!folder_holds_run(&folder))
        return error_input(error, "%s holds no run; for published weights, use model.weights",
                           parent);

    const int found = folder_load_checkpoint(&folder, path, target, summary, error);
    if (found == 0)
        return error_input(error, "%s has no checkpoint yet; wait until it has one", parent);
    return MIN_OF(found, 0);
}

int resume_branch(struct resumption *resumption, const char *parent,
                  const struct resolved_run *resolved, struct error *error)
{
    struct checkpoint_header *header = &resumption->header;
    struct checkpoint_summary summary;
    struct path path;

    resume_release(resumption);
    resumption->found = resumption->branched = true;
    if (expect_arrays(resumption, resolved, error) < 0)
        return -1;
    if (load_parent(&resumption->loaded, &summary, &path, parent, error) < 0) {
        error_prepend(error, "--from takes a checkpoint or a run's folder: ");
        return -1;
    }

    *header = header_branch(&summary.header);
    if (!precision_is_scaled(resolved->plan_options.precision))
        header->scaler = (struct loss_scaler){0};
    else if (header->scaler.scale == 0)
        header->scaler.scale = SCALER_FIRST_SCALE;

    int result = -1;
    if (path_absolute(&resumption->path, path.text, error) == 0 &&
        check_parent(resumption, resolved, error) == 0)
        result = branch_inherit(&resumption->loaded.extras, path.text, &summary, resolved, error);
    free(summary.config);
    return result;
}

bool resume_is_finished(const struct resumption *resumption, const struct resolved_run *resolved)
{
    return header_is_final(&resumption->header, resolved->steps);
}

struct metrics *resume_metrics(const struct resumption *resumption, const struct folder *folder,
                               struct error *error)
{
    const struct path path = folder_file(folder, FOLDER_METRICS);
    const int64_t step = resumption->header.step;
    const bool expected = resumption->found && !resumption->branched;
    const bool stored = expected && file_exists(path.text);

    if (expected && !stored)
        log_warning("%s is missing, so it will begin after step %" PRId64, path.text, step);

    struct metrics *metrics = metrics_load(stored ? path.text : NULL, step, error);
    if (!metrics)
        error_append(error, "; restore it, or move it away to continue without the run's history");
    return metrics;
}
