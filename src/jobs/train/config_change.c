#include "jobs/train/config_change.h"

#include "store/run/folder.h"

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

/* Lists the changed keys that set the run's length, or else the others. */
static int list_changes(const struct resolved_run *resolved, const struct config *before,
                        bool of_length, struct error *error)
{
    const struct config_key *key = NULL;
    int count = 0;

    error_describe(error, STINT_BAD_INPUT, "the config has changed: ");
    while ((key = config_next_change(before, resolved->config, key))) {
        const bool sets_length =
            strcmp(key->name, "train.epochs") == 0 || strcmp(key->name, "train.steps") == 0;

        if (sets_length == of_length)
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
            if (schedule_step_before_decay(&earlier) > 0)
                error_append(error, " (the run's " FOLDER_BEFORE_DECAY
                                    " is the checkpoint to make it longer from)");
            return -1;
        }
    }
    return 0;
}
