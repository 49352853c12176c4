#include "jobs/train/branch.h"

#include "base/text.h"
#include "jobs/request/migration.h"
#include "jobs/train/data_digests.h"
#include "store/run/stints.h"
#include "track/fields.h"
#include "train/checkpointing/checkpointing.h"

#include <string.h>

/* What the parent had no use for is as "set" in data.standardize_by. */
static int check_statistics(const struct config *parent, const struct resolved_run *task,
                            struct error *error)
{
    static const char *const keys[] = {"data.standardize_inputs",
                                       "data.standardize_targets",
                                       "data.mean",
                                       "data.std",
                                       "augment.bits",
                                       "data.standardize_by"};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *was = config_text(parent, keys[i]);
        const char *is = config_text(task->config, keys[i]);

        if (is && strcmp(was ? was : "set", is) != 0)
            return error_input(error,
                               "--from: %s was %s and is now %s, but a branch standardises its "
                               "samples as its parent did; change it back, or use model.weights "
                               "to take the weights alone",
                               keys[i], was ? was : "not set", is);
    }
    return 0;
}

static int check_task(const struct config *parent, const struct resolved_run *task,
                      struct error *error)
{
    if (!task->task)
        return check_statistics(parent, task, error);

    struct config *derived = config_derive(parent, "tasks", task->task, error);
    const int result = derived ? check_statistics(derived, task, error) : -1;

    if (result < 0)
        error_prepend(error, "tasks.%s: ", task->task);
    config_destroy(derived);
    return result;
}

/* Fingerprints, digests and the graph are not, nor is anything of a task that the branch lacks. */
static bool is_inherited(const char *name, const struct resolved_run *resolved)
{
    if (data_digests_include(name) || strcmp(name, IMPORT_GRAPH) == 0)
        return false;

    for (int i = 0; i < resolved->task_count; i++) {
        const struct resolved_run *task = resolved_task(resolved, i);

        if (text_starts_with(name, extras_name("data", task->task, "").text) ||
            strcmp(name, extras_name("tasks", task->task, CHECKPOINT_TASK_STEPS).text) == 0)
            return true;
    }
    return !text_starts_with(name, "data/") && !text_starts_with(name, "tasks/");
}

static int keep_inherited(struct extras *extras, const struct resolved_run *resolved,
                          struct error *error)
{
    struct extras all = *extras;
    int result = 0;

    *extras = (struct extras){0};
    for (size_t i = 0; result == 0 && i < all.count; i++) {
        const struct extra *extra = &all.items[i];

        if (is_inherited(extra->name, resolved))
            result = extras_put(extras, extra->name, extra->shape, extra->values, error);
    }
    extras_release(&all);
    return result;
}

int branch_inherit(struct extras *extras, const char *path,
                   const struct checkpoint_summary *summary, const struct resolved_run *resolved,
                   struct error *error)
{
    struct config *parent = migration_read_config(path, summary, error);
    int result = parent ? 0 : -1;

    for (int i = 0; result == 0 && i < resolved->task_count; i++)
        result = check_task(parent, resolved_task(resolved, i), error);
    config_destroy(parent);
    return result < 0 ? -1 : keep_inherited(extras, resolved, error);
}

int branch_check_orphan(const struct folder *folder, struct error *error)
{
    json_t *status = stints_status(folder, error);
    const char *parent = text_in(status, "parent", NULL);
    int result = status ? 0 : -1;

    if (parent)
        result = error_input(error,
                             "%s is a branch without a checkpoint of its own yet; pass --from %s "
                             "again, or give a new run another run.dir",
                             folder->path.text, parent);
    json_decref(status);
    return result;
}
