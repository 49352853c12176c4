#include "jobs/train/config_change.h"

#include <inttypes.h>
#include <string.h>

static void append_change(const struct resolved_run *resolved, const struct config *before,
                          const struct config_key *key, int *count, struct error *error)
{
    const char *was = config_text(before, key->name);
    const char *is = config_text(resolved->config, key->name);
    const char *absent = key->traits & CONFIG_AUTO ? "auto" : "not set";

    error_append(error, "%s%s was %s and is now %s", (*count)++ > 0 ? ", " : "", key->name,
                 was ? was : absent, is ? is : absent);
}

static bool sets_length(const struct config_key *key)
{
    return strcmp(key->name, "train.epochs") == 0 || strcmp(key->name, "train.steps") == 0;
}

/* Lists the changed keys that set the run's length, or else the others. */
static int list_changes(const struct resolved_run *resolved, const struct config *before,
                        bool of_length, struct error *error)
{
    const struct config_key *key = NULL;
    int count = 0;

    error_describe(error, STINT_BAD_INPUT, "the config has changed: ");
    while ((key = config_next_change(before, resolved->config, key))) {
        if (sets_length(key) == of_length)
            append_change(resolved, before, key, &count, error);
    }
    return count;
}

int config_change_check(const struct resolved_run *resolved, const struct config *before,
                        int64_t step, struct error *error)
{
    if (list_changes(resolved, before, false, error) > 0)
        return -1;
    if (list_changes(resolved, before, true, error) == 0)
        return 0;

    const struct schedule earlier =
        schedule_from(before, resolved->epoch_steps, resolved_steps_under(resolved, before));
    if (resolved->steps < earlier.steps) {
        error_append(error, ", but a run cannot be made shorter");
        return -1;
    }

    const struct plateau level = {0};
    for (int64_t past = step; past >= 1; past--) {
        if (schedule_rate(&earlier, past, &level) !=
            schedule_rate(&resolved->schedule, past, &level)) {
            error_append(error, ", which would have given step %" PRId64 " another learning rate",
                         past);
            return -1;
        }
    }
    return 0;
}

static bool only_lengthens(const struct resolved_run *resolved, const struct config *before)
{
    const struct config_key *key = NULL;

    while ((key = config_next_change(before, resolved->config, key)) && sets_length(key))
        continue;
    return !key && resolved->steps > resolved_steps_under(resolved, before);
}

void config_change_advise(const struct resolved_run *resolved, const struct config *before,
                          const struct folder *folder, const char *checkpoint, struct error *error)
{
    const struct path undecayed = folder_file(folder, FOLDER_BEFORE_DECAY);

    if (!only_lengthens(resolved, before) || !file_exists(undecayed.text)) {
        error_append(error,
                     "; change it back to continue this run, or give a new run another run.dir, "
                     "and --from %s to branch it off this one",
                     checkpoint);
        return;
    }

    error_append(
        error, "; to make it longer, branch off its last step before the decay:\n  stint train %s",
        folder_file(folder, FOLDER_CONFIG).text);
    for (const struct config_key *key = NULL;
         (key = config_next_change(before, resolved->config, key));) {
        const char *value = config_text(resolved->config, key->name);

        error_append(error, " %s=%s", key->name, value ? value : "null");
    }
    error_append(error, " run.dir=%s-longer --from %s", folder->path.text, undecayed.text);
}
