#include "jobs/train/run_folder.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/secret.h"
#include "cluster/slurm/slurm.h"
#include "jobs/train/branch.h"
#include "jobs/train/verify_import.h"
#include "jobs/weights/language.h"
#include "jobs/weights/weights.h"
#include "model/imported/remarks.h"
#include "store/run/submission.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void note_remark(const char *remark)
{
    log_note("model.file: %s", remark);
}

/* A job that sbatch has started may never have been checked. */
static int check_import(const struct resolved_run *resolved, struct error *error)
{
    struct verification verification;

    if (verify_import(resolved->model, &verification, error) < 0)
        return -1;
    if (verification.text[0] && !verification.is_whole)
        note_remark(verification.text);
    imported_remarks(resolved->model, resolved->config, note_remark);
    return 0;
}

/* For a run without a checkpoint of its own. */
static int find_beginning(struct run_folder *run, const struct resolved_run *resolved,
                          const char *parent, struct error *error)
{
    if (check_import(resolved, error) < 0)
        return -1;
    if (parent)
        return resume_branch(&run->resumption, parent, resolved, error);
    if (folder_holds_run(&run->folder) && branch_check_orphan(&run->folder, error) < 0)
        return -1;
    return weights_load(&run->weights, resolved, error);
}

static int read_plans(struct run_folder *run, struct error *error)
{
    const struct path path = folder_file(&run->folder, FOLDER_PLANS);

    if (!run->resumption.found || !file_exists(path.text))
        return 0;
    run->plans = file_read(path.text, SIZE_MAX, NULL, error);
    return run->plans ? 0 : -1;
}

/* A kill may have come between writing the newest checkpoint and what follows from it. */
static int mend(const struct run_folder *run, struct error *error)
{
    const int64_t step = run_folder_saved_step(run);

    if (step < 0)
        return 0;

    const struct path numbered = folder_checkpoint(&run->folder, step);
    if (strcmp(run->resumption.path.text, numbered.text) != 0 &&
        file_link(run->resumption.path.text, numbered.text, error) < 0)
        return -1;
    return folder_adopt_checkpoint(&run->folder, step, error);
}

void run_folder_protect_script(const struct folder *folder)
{
    const struct path path = folder_file(folder, FOLDER_SCRIPT);
    struct stat status;

    if (folder_holds_run(folder) && lstat(path.text, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_mode & (S_IRWXG | S_IRWXO)))
        chmod(path.text, status.st_mode & S_IRWXU);
}

int run_folder_open(struct run_folder *run, const struct resolved_run *resolved, const char *parent,
                    struct error *error)
{
    struct path path;

    if (path_absolute(&path, config_text(resolved->config, "run.dir"), error) < 0 ||
        folder_locate(&run->folder, path.text, error) < 0)
        return -1;

    run_folder_protect_script(&run->folder);

    /* A beginning that is refused leaves no new folder behind. */
    const bool is_new = !folder_holds_run(&run->folder);
    if (is_new && find_beginning(run, resolved, parent, error) < 0)
        return -1;

    if (submission_check_none(&run->folder, error) < 0 ||
        folder_claim(&run->folder, resolved->config, error) < 0)
        return -1;

    /* Even a folder that was new a moment ago may have been another stint's since. */
    if (resume_find(&run->resumption, &run->folder, resolved, error) < 0 ||
        (!is_new && !run->resumption.found && find_beginning(run, resolved, parent, error) < 0))
        return -1;
    return read_plans(run, error) < 0 ? -1 : mend(run, error);
}

void run_folder_release(struct run_folder *run)
{
    folder_release(&run->folder);
    resume_release(&run->resumption);
    matched_weights_destroy(run->weights);
    free(run->plans);
}

int64_t run_folder_saved_step(const struct run_folder *run)
{
    return run->resumption.found && !run->resumption.branched ? run->resumption.header.step : -1;
}

static int store_text(const struct folder *folder, const char *name, const char *text,
                      struct error *error)
{
    return text ? file_write(folder_file(folder, name).text, text, strlen(text), error) : 0;
}

static int store_config(const struct folder *folder, const struct config *config,
                        struct error *error)
{
    char *text = config_dump(config, CONFIG_ANCHORED, error);
    const int result = text ? store_text(folder, FOLDER_CONFIG, text, error) : -1;

    free(text);
    return result;
}

/* A requeued job has the script that it had. */
static int store_script(const struct folder *folder, const struct job *job, struct error *error)
{
    const bool stored = job->restarts > 0 && file_exists(folder_file(folder, FOLDER_SCRIPT).text);
    char *script = stored ? NULL : slurm_script(clock_seconds() + 2);

    if (!script)
        return 0;

    /* The stars are for a folder that is copied or archived. They cannot catch everything. */
    secret_hide(script);
    const int result =
        file_write_private(folder_file(folder, FOLDER_SCRIPT).text, script, strlen(script), error);
    free(script);
    return result;
}

int run_folder_furnish(const struct run_folder *run, const struct resolved_run *resolved,
                       const struct job *job, const char *plans, struct error *error)
{
    const char *model_file =
        resolved->import && !run->resumption.found ? resolved->import->file : NULL;
    const char *parent = run->resumption.branched ? run->resumption.path.text : NULL;

    if (folder_keep_model(&run->folder, model_file, error) < 0 ||
        (run_folder_saved_step(run) < 0 &&
         language_keep_files(&run->folder, resolved, parent, error) < 0) ||
        store_config(&run->folder, resolved->config, error) < 0 ||
        store_script(&run->folder, job, error) < 0)
        return -1;
    return store_text(&run->folder, FOLDER_PLANS, plans, error);
}
