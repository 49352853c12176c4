#include "api/resume.h"

#include "api/schema.h"
#include "train/training.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int check_config(const struct checkpoint_summary *summary, const char *path,
                        const struct recipe *recipe, struct error *error)
{
    struct config *before = config_parse(run_schema, path, summary->config, error);

    if (!before)
        return -1;

    const int result = recipe_check_change(recipe, before, summary->header.step, error);
    if (result < 0)
        error_append(error,
                     "; change it back to continue this run, or give a new run another run.dir, "
                     "and --from %s to branch it off this one",
                     path);
    config_destroy(before);
    return result;
}

static int check_data(const struct checkpoint_header *header, const struct recipe *recipe,
                      struct error *error)
{
    static const char *const keys[] = {"data.train.path", "data.val.path"};

    for (size_t split = 0; split < COUNT_OF(keys); split++) {
        const char *was = header->fingerprints[split];
        const char *is = data_fingerprint(recipe->data, (enum split)split);

        if (was[0] && is && strcmp(was, is) != 0)
            return error_input(error,
                               "the data at %s has changed: its fingerprint was %s and is now %s; "
                               "point %s at the run's own data, or give a new run another run.dir",
                               config_text(recipe->config, keys[split]), was, is, keys[split]);
    }
    return 0;
}

int resume_find(struct resumption *resumption, const struct folder *folder,
                const struct recipe *recipe, struct error *error)
{
    struct checkpoint_summary summary;

    *resumption = (struct resumption){0};
    const int found = folder_find_checkpoint(folder, &resumption->path, &summary, error);
    if (found <= 0)
        return found;

    resumption->found = true;
    resumption->header = summary.header;

    /* Data of another size would also show as a config of another length. */
    int result = check_data(&summary.header, recipe, error);
    if (result == 0)
        result = check_config(&summary, resumption->path.text, recipe, error);
    if (result < 0)
        error_prepend(error, "%s: ", folder->path.text);
    free(summary.config);
    return result;
}

static int check_parent(const struct resumption *resumption, const struct recipe *recipe,
                        struct error *error)
{
    if (resumption->header.step >= recipe->steps)
        return error_input(error,
                           "--from: %s is at step %" PRId64 ", and this run ends at step %" PRId64
                           "; raise train.epochs, or use model.weights to start at step 0",
                           resumption->path.text, resumption->header.step, recipe->steps);

    if (training_try_checkpoint(recipe, resumption->path.text, error) < 0) {
        error_prepend(error, "--from: ");
        error_append(error, "; a branch needs the same model and kind of optimizer, whereas "
                            "model.weights takes the weights alone");
        return -1;
    }
    return 0;
}

int resume_branch(struct resumption *resumption, const char *parent, const struct recipe *recipe,
                  struct error *error)
{
    struct checkpoint_header *header = &resumption->header;
    struct checkpoint_summary summary;

    *resumption = (struct resumption){.found = true, .branched = true};
    if (checkpoint_describe(parent, &summary, error) < 0) {
        error_prepend(error, "--from takes a checkpoint, such as RUN/last.h5: ");
        return -1;
    }
    free(summary.config);

    *header = position_branch(&summary.header);
    if (!precision_is_scaled(recipe->plan_options.precision))
        header->scaler = (struct loss_scaler){0};
    else if (header->scaler.scale == 0)
        header->scaler.scale = SCALER_FIRST_SCALE;

    if (path_absolute(&resumption->path, parent, error) < 0)
        return -1;
    return check_parent(resumption, recipe, error);
}

bool resume_is_finished(const struct resumption *resumption, const struct recipe *recipe)
{
    return position_is_final(&resumption->header, recipe->steps);
}
