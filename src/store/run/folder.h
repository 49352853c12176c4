/* A run's folder: where its files lie, who may write them, and which checkpoints stay. */
#ifndef STINT_STORE_RUN_FOLDER_H
#define STINT_STORE_RUN_FOLDER_H

#include "base/file.h"
#include "store/checkpoint/checkpoint.h"
#include "store/run/claim.h"

#define FOLDER_CONFIG "config.yaml"
#define FOLDER_STINTS "stints.json"
#define FOLDER_PLANS "plans.json"
#define FOLDER_METRICS "metrics.h5"
#define FOLDER_SCRIPT "job.sh"
#define FOLDER_SUBMISSION "submission.json"
#define FOLDER_TENSORBOARD "tensorboard"
#define FOLDER_LAST "last.h5"
#define FOLDER_BEST "best.h5"
#define FOLDER_BEFORE_DECAY "before-decay.h5"
#define FOLDER_TASK_BESTS "best-*.h5"
#define FOLDER_SUMMARY "summary.json"
#define FOLDER_TOKENIZER "initial-tokenizer"
#define FOLDER_MODEL "initial.pt2"

struct folder {
    struct path path;
    struct claim *claim; /* NULL while the folder is only being read */
};

extern const struct config_key folder_keys[];

/* Touches nothing. */
int folder_locate(struct folder *folder, const char *path, struct error *error);

struct path folder_file(const struct folder *folder, const char *name);
struct path folder_checkpoint(const struct folder *folder, int64_t step);

/* The name of a task's best checkpoint, or for NULL the run's; and whether a name is either. */
struct phrase folder_best_name(const char *task);
bool folder_is_best_name(const char *name);

bool folder_holds_run(const struct folder *folder);

/* Whether `stint submit` has made it, and no stint has begun in it. */
bool folder_awaits_first_stint(const struct folder *folder);

/* For a folder that holds no run: refuses one where a new run would overwrite something. */
int folder_check_vacant(const struct folder *folder, struct error *error);

/* Makes the folder if need be, and claims it until folder_release() or the end of the process.
 * Refuses one that another stint holds, or that has someone else's files under our names. */
int folder_claim(struct folder *folder, const struct config *config, struct error *error);
void folder_release(struct folder *folder);

/* Whether a living stint holds it, on any host. */
bool folder_is_claimed(const struct folder *folder);

/* Finds the newest checkpoint that is whole. Returns 1 if there is one, 0 if the run has none, and
 * -1 if all that it has are damaged. In a claimed folder, those that it passed over are set aside.
 */
int folder_find_checkpoint(const struct folder *folder, struct path *path,
                           struct checkpoint_summary *summary, struct error *error);

/* The same, and fills `target` as checkpoint_load() does. */
int folder_load_checkpoint(const struct folder *folder, struct path *path,
                           struct checkpoint_target *target, struct checkpoint_summary *summary,
                           struct error *error);

/* checkpoint_peek() at any of the run's checkpoints, for what is the same in all of them. False if
 * none can be read: damage is for resuming to report. */
bool folder_peek_checkpoint(const struct folder *folder, struct path *path,
                            struct checkpoint_summary *summary);

/* Makes that step's checkpoint, which is on disk, the run's last.h5. */
int folder_adopt_checkpoint(const struct folder *folder, int64_t step, struct error *error);

/* Copies an imported model's file into the folder, for a run that has no checkpoint yet. With NULL,
 * it removes any such copy. */
int folder_keep_model(const struct folder *folder, const char *file, struct error *error);

/* Removes all but the newest `keep` checkpoints, or none if that is 0, and once there is a
 * checkpoint, the copy of the model's file. Then it sweeps. A failure is a warning. */
void folder_prune(const struct folder *folder, int64_t keep);

/* parts_sweep(), whose failure is a warning. */
void folder_sweep(const struct folder *folder);

#endif
