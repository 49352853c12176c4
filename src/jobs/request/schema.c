#include "jobs/request/schema.h"

#include "backend/backend.h"
#include "cluster/slurm/time_limit.h"
#include "cluster/watchdog.h"
#include "data/augment/augment.h"
#include "data/data.h"
#include "data/dense/settings.h"
#include "jobs/train/reference.h"
#include "jobs/weights/weights.h"
#include "model/create.h"
#include "model/loss.h"
#include "store/run/folder.h"
#include "track/keys.h"
#include "train/evaluation/sample_predictions.h"
#include "train/evaluation/score.h"
#include "train/optimizer/groups.h"
#include "train/resolved_run.h"

static const struct config_key run_keys[] = {
    {.name = "run.dir",
     .type = CONFIG_PATH,
     .traits = CONFIG_FREE,
     .aliases = "output_dir output out folder directory",
     .help = "The run's folder. The default is runs/<config's name>, followed by -<job id> under "
             "Slurm."},
    {.name = "run.seed",
     .type = CONFIG_INTEGER,
     .fallback = "1",
     .least = 0,
     .most = 0x1p63,
     .aliases = "random_seed",
     .help = "The random seed for the initial weights, the order of the samples and augmentation."},
    {0},
};

const char *const run_arrays[ARRAY_KINDS] = {[ARRAY_SWEEP] = "sweep", [ARRAY_FOLDS] = "folds"};

static const struct config_key sweep_keys[] = {
    {.name = "run.array",
     .type = CONFIG_CHOICE,
     .traits = CONFIG_FREE,
     .choices = CONFIG_CHOICES(run_arrays),
     .aliases = "sweep multirun",
     .help =
         "In a job array, train the run of a sweep or cross-validation that belongs to this task. "
         "It goes on the command line only, where jobs/sweep.sbatch and jobs/folds.sbatch put it."},
    {0},
};

config_schema run_schema = {
    run_keys,       claim_keys,    backend_keys,
    data_keys,      augment_keys,  dense_keys,
    model_keys,     decoder_keys,  weights_keys,
    loss_keys,      resolved_keys, task_schedule_keys,
    optimizer_keys, group_keys,    schedule_keys,
    score_keys,     policy_keys,   sample_predictions_keys,
    folder_keys,    watchdog_keys, time_limit_keys,
    reference_keys, sweep_keys,    track_keys,
    NULL,
};
