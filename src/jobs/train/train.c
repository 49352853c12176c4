#include "jobs/train/train.h"

#include "base/log.h"
#include "base/text.h"
#include "cluster/signals.h"
#include "cluster/slurm/time_limit.h"
#include "cluster/watchdog.h"
#include "jobs/request/load.h"
#include "jobs/train/data_digests.h"
#include "jobs/train/footprint.h"
#include "jobs/train/identity.h"
#include "jobs/train/model_file.h"
#include "jobs/train/reference.h"
#include "jobs/train/run_folder.h"
#include "store/run/stop_request.h"
#include "track/console.h"
#include "track/journal.h"
#include "track/keys.h"
#include "track/tracking.h"
#include "train/loop.h"
#include "train/slots.h"
#include "train/training.h"

#include <stdlib.h>
#include <string.h>

struct stint {
    const struct cluster *cluster;
    const char *parent;
    const struct hooks *hooks;
    struct job job;
    struct config *config;
    struct resolved_run *resolved;
    struct backend *backend;
    struct layout layout;
    struct training training;

    /* On rank 0 only. */
    struct run_folder run;
    struct journal *journal;
    struct tracking *tracking;
};

/* Collective. Rank 0 does the work, and all get its outcome. */
static int lead(struct stint *stint, int (*work)(struct stint *, struct error *),
                struct error *error)
{
    return cluster_agree(stint->cluster, stint->cluster->rank == 0 ? work(stint, error) : 0, error);
}

static int open_folder(struct stint *stint, struct error *error)
{
    struct run_folder *run = &stint->run;

    run->resumption.keeps_arrays = stint->layout.shard == SHARD_NONE;
    if (reference_check(stint->config, error) < 0 || track_check(stint->config, error) < 0 ||
        run_folder_open(run, stint->resolved, stint->parent, error) < 0)
        return -1;

    stint->training.header = run->resumption.header;
    stint->training.saved_step = run_folder_saved_step(run);
    stint->training.weights = run->weights;
    run->weights = NULL;
    return 0;
}

static int furnish_folder(struct stint *stint, struct error *error)
{
    const struct run_folder *run = &stint->run;

    stint->training.metrics = resume_metrics(&run->resumption, &run->folder, error);
    if (!stint->training.metrics)
        return -1;
    return run_folder_furnish(run, stint->resolved, &stint->job, stint->training.engine->plans,
                              error);
}

/* The records of a finished run are among its results, so failing to write them is a failure. */
static int confirm_records(struct stint *stint, struct error *error)
{
    return journal_confirm_finished(&stint->run.folder, stint->training.header.step,
                                    stint->resolved->steps, error);
}

static int confirm_finished(struct stint *stint, struct error *error)
{
    log_note("%s has finished already", config_text(stint->config, "run.dir"));
    folder_prune(&stint->run.folder, config_integer(stint->config, "checkpoint.keep"));
    if (confirm_records(stint, error) < 0)
        return -1;

    tracking_confirm_finished(&stint->run.folder, stint->config);
    return 0;
}

/* Collective. */
static void warn_about_devices(const struct stint *stint)
{
    const struct cluster *cluster = stint->cluster;
    const struct backend *backend = stint->backend;
    const struct checkpoint_header *before = &stint->run.resumption.header;
    char leader[sizeof backend->processor];

    memcpy(leader, backend->processor, sizeof leader);
    cluster_broadcast(cluster, 0, leader, sizeof leader);
    if (cluster_any(cluster, strcmp(leader, backend->processor) != 0) && backend->options.exact)
        log_warning("not all ranks have the same processor type as rank 0, %s, so the bits may "
                    "depend on which rank computes what",
                    leader);

    if (stint->run.resumption.found && (strcmp(before->processor, backend->processor) != 0 ||
                                        strcmp(before->libraries, backend->libraries) != 0))
        log_warning("the checkpoint is from %s with %s, and this is %s with %s; from here on the "
                    "bits may differ from an unbroken run's",
                    before->processor, before->libraries, backend->processor, backend->libraries);
}

/* Collective. The back end refuses a precision that needs a GPU, as precision_needs_gpu() has it.
 */
static struct backend *create_backend(const struct stint *stint, struct error *error)
{
    struct backend_options options = backend_options(stint->config, stint->cluster);
    struct folder folder;
    const bool has_begun =
        stint->cluster->rank == 0 &&
        folder_locate(&folder, config_text(stint->config, "run.dir"), error) == 0 &&
        folder_holds_run(&folder);

    options.widens_tf32 = cluster_any(stint->cluster, has_begun);
    return backend_create(&options, error);
}

/* Collective. Bad input is refused here, before anything is stored. */
static int prepare(struct stint *stint, const struct request *request, struct error *error)
{
    const struct cluster *cluster = stint->cluster;

    watchdog_guard(cluster, NULL);
    stint->config = request_config(request, &stint->job, cluster, error);
    watchdog_guard(cluster, stint->config);
    stint->resolved = stint->config ? model_file_resolve(stint->config, request, &stint->job,
                                                         stint->parent, cluster, error)
                                    : NULL;
    if (!stint->resolved)
        return -1;

    stint->backend = create_backend(stint, error);
    if (!stint->backend ||
        cluster_agree(cluster,
                      footprint_fit(&stint->layout, stint->resolved, stint->backend, error),
                      error) < 0)
        return -1;

    stint->layout.keeps_whole = stint->hooks->count > 0;
    stint->layout = layout_agree(&stint->layout, stint->resolved, stint->backend);
    if (stint->layout.shard != SHARD_NONE && config_is_auto(stint->config, "train.shard"))
        log_note("the model does not fit a rank whole, so this stint takes train.shard=%s",
                 shard_mode_names[stint->layout.shard]);

    const int known =
        cluster->rank == 0 ? identity_check(stint->config, request, stint->resolved, error) : 0;
    if (cluster_agree(cluster, known, error) < 0)
        return -1;

    signals_catch();
    return lead(stint, open_folder, error);
}

/* Collective. */
static enum stint_status carry_out(struct stint *stint, struct error *error)
{
    struct training *training = &stint->training;
    struct resumption *resumption = &stint->run.resumption;

    if (cluster_any(stint->cluster, resume_is_finished(resumption, stint->resolved)))
        return lead(stint, confirm_finished, error) < 0 ? error->status : STINT_OK;

    warn_about_devices(stint);
    slots_warn_of_idle_ranks(stint->resolved->model, &stint->resolved->plan_options,
                             stint->cluster->size, !stint->backend->on_host);
    training->folder = &stint->run.folder;
    training->engine =
        engine_create(stint->resolved, &stint->layout, stint->backend, stint->run.plans, error);
    if (!training->engine ||
        training_load(training, resumption->found ? &resumption->loaded : NULL, error) < 0 ||
        data_digests_verify(&training->extras, stint->resolved, training->folder, stint->cluster,
                            error) < 0 ||
        lead(stint, furnish_folder, error) < 0 ||
        journal_open(&stint->journal, training, &stint->job,
                     resumption->branched ? resumption->path.text : NULL, error) < 0)
        return error->status;

    struct console console = {0};
    struct hooked hooked = {stint->hooks, training};
    const struct listener listeners[] = {
        {hooks_hear, &hooked}, {journal_hear, stint->journal}, {console_hear, &console}};

    training->listeners = listeners;
    training->listener_count = stint->cluster->rank == 0 ? COUNT_OF(listeners) : 1;
    if (stint->cluster->rank == 0) {
        time_limit_follow(stint->config);
        stint->tracking = tracking_start(&stint->run.folder, stint->config, training->metrics,
                                         training->saved_step);
    }
    const enum stint_status status = training_run(training, error);

    time_limit_forget();
    training->listeners = NULL;
    return status == STINT_OK && lead(stint, confirm_records, error) < 0 ? error->status : status;
}

static int compare_with_reference(struct stint *stint, struct error *error)
{
    return reference_compare(stint->config, error);
}

struct train_outcome train_stint(const struct request *request, const struct train_options *options,
                                 const struct cluster *cluster, struct error *error)
{
    char *command = request_text(request, error);
    struct stint stint = {
        .cluster = cluster,
        .job = job_detect(command ? command : ""),
        .parent = options->parent,
        .hooks = options->hooks,
        .training.lockstep = hooks_need_lockstep(options->hooks),
        .training.stop_after = options->stop_after,
        .training.times = phase_timer_begin(),
    };
    struct train_outcome outcome = {0};

    outcome.status = prepare(&stint, request, error) < 0 ? error->status : carry_out(&stint, error);
    if (outcome.status == STINT_OK && lead(&stint, compare_with_reference, error) < 0)
        outcome.status = error->status;
    outcome.failed = outcome.status == STINT_FAILED || outcome.status == STINT_BAD_INPUT ||
                     outcome.status == STINT_DIVERGED || outcome.status == STINT_DIFFERS;
    outcome.folder = stint.run.folder.path;
    outcome.header = stint.training.header;
    journal_close(stint.journal);
    if (cluster->rank == 0)
        job_note_end(&stint.job, outcome.status);
    if (stint.run.folder.claim)
        stop_request_settle(stint.run.folder.path.text, outcome.status);
    tracking_finish(stint.tracking, outcome.status);

    run_folder_release(&stint.run);
    training_release(&stint.training);
    engine_destroy(stint.training.engine);
    backend_destroy(stint.backend);
    resolved_destroy(stint.resolved);
    config_destroy(stint.config);
    free(command);
    watchdog_rest();
    return outcome;
}
