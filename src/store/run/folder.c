#include "store/run/folder.h"
#include "store/checkpoint/parts.h"

#include "base/log.h"
#include "base/text.h"
#include "cluster/watchdog.h"
#include "store/run/samples.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Left after the folder's path, for the longest name in it. */
#define NAME_ROOM 128

const struct config_key folder_keys[] = {
    {.name = "checkpoint.every_steps",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_FREE,
     .fallback = "0",
     .most = 1e15,
     .aliases = "every_n_steps every_n_train_steps save_steps",
     .help = "Write a checkpoint at each multiple of this step; 0 for never."},
    {.name = "checkpoint.every_seconds",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "600",
     .most = 1e9,
     .help = "Write a checkpoint this long after the last; 0 for never."},
    {.name = "checkpoint.keep",
     .type = CONFIG_INTEGER,
     .traits = CONFIG_FREE,
     .fallback = "2",
     .most = 1e15,
     .aliases = "save_top_k n_saved keep_last",
     .help = "How many of the newest checkpoints stay; 0 for all."},
    {.name = "checkpoint.parts_above",
     .type = CONFIG_BYTES,
     .traits = CONFIG_FREE | CONFIG_AUTO,
     .fallback = "auto",
     .help = "A checkpoint above this size is written by all ranks together, in parts of about an "
             "eighth of this size. auto is 128MiB for a sharded run, and otherwise 2GiB."},
    {.name = "checkpoint.retry_seconds",
     .type = CONFIG_REAL,
     .traits = CONFIG_FREE,
     .fallback = "60",
     .most = 1e9,
     .help =
         "If a checkpoint cannot be written, keep trying for this long before the stint fails."},
    {0},
};

int folder_locate(struct folder *folder, const char *path, struct error *error)
{
    folder->claim = NULL;
    if (strlen(path) >= PATH_MAX - NAME_ROOM)
        return error_input(error, "%.60s...: the run's path is too long; use a shorter one", path);
    return path_format(&folder->path, error, "%s", path);
}

struct path folder_file(const struct folder *folder, const char *name)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%.*s/%.*s", PATH_MAX - NAME_ROOM, folder->path.text,
             NAME_ROOM - 2, name);
    return path;
}

struct phrase folder_best_name(const char *task)
{
    struct phrase name = {FOLDER_BEST};

    if (task)
        snprintf(name.text, sizeof name.text, "best-%.*s.h5", CONFIG_MAX_NAME, task);
    return name;
}

bool folder_is_best_name(const char *name)
{
    return strcmp(name, FOLDER_BEST) == 0 || fnmatch(FOLDER_TASK_BESTS, name, 0) == 0;
}

struct path folder_checkpoint(const struct folder *folder, int64_t step)
{
    char name[64];

    snprintf(name, sizeof name, CHECKPOINTS_FOLDER "/step-%09" PRId64 ".h5", step);
    return folder_file(folder, name);
}

/* The step in a checkpoint's name, or -1. */
static int64_t step_in(const char *name)
{
    char *end;

    if (!text_starts_with(name, "step-"))
        return -1;

    const int64_t step = strtoll(name + strlen("step-"), &end, 10);
    return end - name >= 14 && strcmp(end, ".h5") == 0 ? step : -1;
}

static int newest_first(const void *left, const void *right)
{
    const int64_t first = *(const int64_t *)left;
    const int64_t second = *(const int64_t *)right;

    return (first < second) - (first > second);
}

/* The steps of the folder's checkpoints, newest first, or -1. The caller frees `*steps`. */
static int64_t list_checkpoints(const struct folder *folder, int64_t **steps, struct error *error)
{
    const struct path path = folder_file(folder, CHECKPOINTS_FOLDER);
    DIR *listing = opendir(path.text);
    size_t capacity = 0;
    int64_t count = 0;

    *steps = NULL;
    if (!listing)
        return errno == ENOENT ? 0 : error_failure(error, "cannot list %s: %m", path.text);

    for (struct dirent *entry; count >= 0 && (entry = readdir(listing));) {
        const int64_t step = step_in(entry->d_name);

        if (step < 0)
            continue;
        if (memory_reserve(steps, &capacity, (size_t)count + 1, sizeof step, error) < 0)
            count = -1;
        else
            (*steps)[count++] = step;
    }
    closedir(listing);

    if (count > 1)
        qsort(*steps, (size_t)count, sizeof **steps, newest_first);
    return count;
}

bool folder_holds_run(const struct folder *folder)
{
    bool newer;

    return file_exists(folder_file(folder, FOLDER_STINTS).text) ||
           checkpoint_is_one(folder_file(folder, FOLDER_LAST).text, &newer) ||
           file_exists(folder_file(folder, CLAIM_FOLDER).text);
}

bool folder_awaits_first_stint(const struct folder *folder)
{
    return file_exists(folder_file(folder, FOLDER_SUBMISSION).text) &&
           !file_exists(folder_file(folder, FOLDER_STINTS).text);
}

int folder_check_vacant(const struct folder *folder, struct error *error)
{
    static const char *const patterns[] = {
        FOLDER_CONFIG, FOLDER_PLANS,        FOLDER_METRICS,  FOLDER_LAST,       FOLDER_BEST,
        FOLDER_SCRIPT, FOLDER_SUMMARY,      FOLDER_SAMPLES,  FOLDER_TASK_BESTS, FOLDER_SUBMISSION,
        FOLDER_MODEL,  FOLDER_BEFORE_DECAY, FOLDER_TOKENIZER};

    if (file_exists(folder->path.text) && !file_is_folder(folder->path.text))
        return error_input(error, "%s is a file; give run.dir a folder", folder->path.text);

    DIR *listing = opendir(folder->path.text);
    int result = 0;

    for (const struct dirent *entry; listing && result == 0 && (entry = readdir(listing));) {
        for (size_t i = 0; i < COUNT_OF(patterns); i++) {
            if (fnmatch(patterns[i], entry->d_name, 0) == 0)
                result =
                    error_input(error,
                                "%s is not a run's folder, and a run would overwrite its %s; give "
                                "run.dir a folder of its own",
                                folder->path.text, entry->d_name);
        }
    }
    if (listing)
        closedir(listing);
    return result;
}

/* In every folder where a stint replaces files. An earlier owner can then finish none of them. */
static int remove_drafts(const struct folder *folder, struct error *error)
{
    static const char *const places[] = {".",
                                         CHECKPOINTS_FOLDER,
                                         PARTS_FOLDER,
                                         FOLDER_TENSORBOARD,
                                         FOLDER_TOKENIZER,
                                         (FOLDER_TOKENIZER "/additional_chat_templates")};

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (file_remove_drafts(folder_file(folder, places[i]).text, error) < 0)
            return -1;
    }
    return 0;
}

int folder_claim(struct folder *folder, const struct config *config, struct error *error)
{
    if (!folder_holds_run(folder) && folder_check_vacant(folder, error) < 0)
        return -1;

    if (file_make_folder(folder_file(folder, CHECKPOINTS_FOLDER).text, error) < 0) {
        /* A folder that may be written has had a fault that can pass. */
        if (!file_is_folder(folder->path.text) || access(folder->path.text, W_OK) != 0)
            error->status = STINT_BAD_INPUT;
        error_append(error, "; check run.dir");
        return -1;
    }

    folder->claim = claim_take(folder->path.text, config, error);
    return folder->claim ? remove_drafts(folder, error) : -1;
}

void folder_release(struct folder *folder)
{
    claim_release(folder->claim);
    folder->claim = NULL;
}

bool folder_is_claimed(const struct folder *folder)
{
    struct process owner;

    return claim_find_owner(folder->path.text, &owner);
}

/* Under a name that pruning does not know, so that it neither counts nor is deleted. */
static int set_aside(const struct folder *folder, int64_t step, struct error *error)
{
    const struct path path = folder_checkpoint(folder, step);
    struct path aside;
    int result = path_format(&aside, error, "%s.damaged", path.text);

    for (int copy = 2; result == 0 && file_exists(aside.text); copy++)
        result = path_format(&aside, error, "%s.damaged-%d", path.text, copy);
    return result < 0 ? -1 : file_rename(path.text, aside.text, error);
}

/* last.h5 comes after the numbered ones: it stands in when they were deleted to save room. */
static int find_among(const struct folder *folder, const int64_t *steps, int64_t count,
                      struct path *path, struct checkpoint_target *target,
                      struct checkpoint_summary *summary, struct error *error)
{
    struct error first_failure;
    int64_t tried = 0;

    for (; tried <= count; tried++) {
        bool newer;

        *path = tried < count ? folder_checkpoint(folder, steps[tried])
                              : folder_file(folder, FOLDER_LAST);
        if (tried == count && !file_exists(path->text))
            break;

        if (checkpoint_load(path->text, target, summary, error) == 0) {
            if (tried > 0)
                log_warning("%s; going back to step %" PRId64, first_failure.message,
                            summary->header.step);
            for (int64_t i = 0; i < tried && folder->claim; i++) {
                if (set_aside(folder, steps[i], error) < 0)
                    return -1;
            }
            return 1;
        }

        /* None of these is damage, and an older checkpoint would lose good steps. */
        if (error->status != STINT_BAD_INPUT || access(path->text, R_OK) != 0 ||
            (checkpoint_is_one(path->text, &newer) && newer))
            return -1;
        if (tried == 0)
            first_failure = *error;
    }

    if (tried == 0)
        return 0;
    return error_input(error,
                       "%.2000s, and the run has no checkpoint that is whole; restore one, or "
                       "start over with another run.dir",
                       first_failure.message);
}

int folder_load_checkpoint(const struct folder *folder, struct path *path,
                           struct checkpoint_target *target, struct checkpoint_summary *summary,
                           struct error *error)
{
    int64_t *steps;
    const int64_t count = list_checkpoints(folder, &steps, error);
    const int result =
        count < 0 ? -1 : find_among(folder, steps, count, path, target, summary, error);

    free(steps);
    return result;
}

int folder_find_checkpoint(const struct folder *folder, struct path *path,
                           struct checkpoint_summary *summary, struct error *error)
{
    return folder_load_checkpoint(folder, path, NULL, summary, error);
}

bool folder_peek_checkpoint(const struct folder *folder, struct path *path,
                            struct checkpoint_summary *summary)
{
    struct error ignored;
    int64_t *steps;
    const int64_t listed = list_checkpoints(folder, &steps, &ignored);
    const int64_t count = MAX_OF(listed, 0);
    bool found = false;

    for (int64_t i = -1; i <= count && !found; i++) {
        *path = i >= 0 && i < count ? folder_checkpoint(folder, steps[i])
                                    : folder_file(folder, i < 0 ? FOLDER_LAST : FOLDER_BEST);
        found = checkpoint_peek(path->text, summary, &ignored) == 0;
    }
    free(steps);
    return found;
}

static int copy_into(struct file_draft *draft, FILE *source, const char *name, struct error *error)
{
    char block[1 << 16];
    uint64_t offset = 0;

    for (size_t size; !feof(source) && !ferror(source); offset += size) {
        size = fread(block, 1, sizeof block, source);
        watchdog_progress();
        if (file_draft_write(draft, offset, block, size, error) < 0)
            return -1;
    }
    return ferror(source) ? error_failure(error, "cannot read %s: %m", name) : 0;
}

/* A link would not do, since torch.export.save overwrites a file in place. */
int folder_keep_model(const struct folder *folder, const char *file, struct error *error)
{
    const struct path copy = folder_file(folder, FOLDER_MODEL);
    struct file_draft draft;

    if (!file)
        return file_exists(copy.text) ? file_remove(copy.text, error) : 0;

    FILE *source = fopen(file, "rbe");
    if (!source)
        return error_input(error, "cannot read %s: %m", file);

    int result = file_draft_begin(&draft, copy.text, error);
    if (result == 0)
        result = file_draft_end(&draft, copy_into(&draft, source, file, error), error);
    fclose(source);
    return result;
}

void folder_prune(const struct folder *folder, int64_t keep)
{
    struct error error;
    int64_t *steps;
    const int64_t count = list_checkpoints(folder, &steps, &error);

    if (count < 0 || (count > 0 && folder_keep_model(folder, NULL, &error) < 0))
        log_warning("%s", error.message);
    for (int64_t i = keep; keep > 0 && i < count; i++) {
        if (file_remove(folder_checkpoint(folder, steps[i]).text, &error) < 0)
            log_warning("%s", error.message);
    }
    free(steps);
    folder_sweep(folder);
}

void folder_sweep(const struct folder *folder)
{
    struct error error;

    if (parts_sweep(folder->path.text, &error) < 0)
        log_warning("%s", error.message);
}

int folder_adopt_checkpoint(const struct folder *folder, int64_t step, struct error *error)
{
    return file_link(folder_checkpoint(folder, step).text, folder_file(folder, FOLDER_LAST).text,
                     error);
}
