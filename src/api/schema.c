#include "api/schema.h"

#include "api/reference.h"
#include "api/sweep.h"
#include "api/weights.h"
#include "backend/backend.h"
#include "cluster/time_limit.h"
#include "cluster/watchdog.h"
#include "data/data.h"
#include "data/image/augment.h"
#include "model/loss.h"
#include "store/folder.h"
#include "track/keys.h"
#include "train/gallery.h"
#include "train/recipe.h"
#include "train/score.h"

static const struct config_key run_keys[] = {
    {.name = "run.dir",
     .type = CONFIG_PATH,
     .traits = CONFIG_FREE,
     .aliases = "output_dir output out folder directory",
     .help = "The run's folder; by default runs/<config's name>, with -<job id> under Slurm."},
    {.name = "run.seed",
     .type = CONFIG_INTEGER,
     .fallback = "1",
     .least = 0,
     .most = 0x1p63,
     .aliases = "random_seed",
     .help = "Keys the initial weights, the order of the samples and augmentation."},
    {0},
};

config_schema run_schema = {
    run_keys,       claim_keys,  backend_keys, data_keys,   augment_keys,   model_keys,
    weights_keys,   loss_keys,   recipe_keys,  rota_keys,   optimizer_keys, schedule_keys,
    score_keys,     policy_keys, gallery_keys, folder_keys, watchdog_keys,  time_limit_keys,
    reference_keys, sweep_keys,  track_keys,   NULL,
};
