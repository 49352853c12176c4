#include "jobs/train/branch.h"

#include "base/text.h"
#include "data/tokens/unit.h"
#include "jobs/request/migration.h"
#include "jobs/train/data_digests.h"
#include "jobs/weights/language.h"
#include "store/checkpoint/data_record.h"
#include "store/run/stints.h"
#include "track/fields.h"
#include "train/checkpointing/checkpointing.h"

#include <fnmatch.h>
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

/* Heads, strides, epsilons and rotary positions show in no tensor's shape, and their keys often
 * come from a folder. This is the first key by which the same weights would compute something else.
 */
static const struct config_key *change_of_model(const struct config *before,
                                                const struct config *after)
{
    const char *unseen = config_has(before, "data.context")
                             ? "model.!(freeze|dropout)"
                             : "model.@(heads|norm_epsilon|downsample_*)";

    for (const struct config_key *key = NULL; (key = config_next_change(before, after, key));) {
        if (fnmatch(unseen, key->name, FNM_EXTMATCH) == 0 &&
            (config_has(before, "data.context") ||
             (config_has(before, key->name) && config_has(after, key->name))))
            return key;
    }
    return NULL;
}

static int check_keys(const struct config *parent, const struct resolved_run *task,
                      struct error *error)
{
    const struct config_key *key = change_of_model(parent, task->config);

    if (!key)
        return check_statistics(parent, task, error);

    const char *was = config_text(parent, key->name);
    const char *is = config_text(task->config, key->name);
    return error_input(error,
                       "--from: %s was %.200s and is now %.200s, so the parent's weights would "
                       "compute something else; change it back%s",
                       key->name, was ? was : "not set", is ? is : "not set",
                       config_has(parent, "data.context")
                           ? " or, if that is meant, export them to a .safetensors file and name "
                             "that as model.weights"
                           : "");
}

static int check_tokens(const struct extras *extras, const char *path,
                        const struct resolved_run *task, struct error *error)
{
    const struct extra *described =
        extras_find(extras, extras_name("data", task->task, DATA_RECORD_DESCRIPTION).text);
    json_t *description = described ? json_loads(described->values, 0, NULL) : NULL;
    struct set_facts facts = {0};
    const char *characters;
    int result = 0;

    if (tokens_read_description(description, &facts, &characters) &&
        (result = language_check_meaning(facts.unit, characters, path, task->data, error)) < 0)
        error_prepend(error, "--from: ");
    json_decref(description);
    return result;
}

static int check_task(const struct config *parent, const struct resolved_run *task,
                      struct error *error)
{
    if (!task->task)
        return check_keys(parent, task, error);

    struct config *derived = config_derive(parent, "tasks", task->task, error);
    const int result = derived ? check_keys(derived, task, error) : -1;

    if (result < 0)
        error_prepend(error, "tasks.%s: ", task->task);
    config_destroy(derived);
    return result;
}

/* Fingerprints, digests, class weights and the graph are not, nor is anything of a task that the
 * branch lacks. */
static bool is_inherited(const char *name, const struct resolved_run *resolved)
{
    if (data_digests_include(name) || strcmp(name, IMPORT_GRAPH) == 0 ||
        (text_starts_with(name, "data/") && text_ends_with(name, "/" DATA_RECORD_CLASS_WEIGHTS)))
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
    int result = parent ? check_tokens(extras, path, resolved_task(resolved, 0), error) : -1;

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
