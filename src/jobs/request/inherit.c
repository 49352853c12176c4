#include "jobs/request/inherit.h"

#include "jobs/request/migration.h"
#include "jobs/request/pretrained.h"
#include "store/run/folder.h"

#include <stdlib.h>
#include <string.h>

static bool inherits(const struct config *config, const struct config *begun,
                     const struct config_key *key)
{
    /* The old slots might not divide another batch, and that error would hide the real change. */
    if (strcmp(key->name, "train.micro_batch") == 0 &&
        config_integer(config, "train.batch") != config_integer(begun, "train.batch"))
        return false;

    if (strcmp(key->name, "model.name") == 0)
        return pretrained_names_model(config) && config_has(begun, key->name);

    return (key->traits & CONFIG_INHERITED) && config_knows(config, key->name) &&
           config_has(begun, key->name) && config_is_unresolved(config, key->name);
}

int inherit_values(struct config *config, const struct config *begun, struct error *error)
{
    size_t count = 0;

    while (config_key_at(begun, count))
        count++;

    /* Backwards, since a task's key follows that of the base, and depends on it being "auto". */
    while (count-- > 0) {
        const struct config_key *key = config_key_at(begun, count);

        if (inherits(config, begun, key) &&
            config_set(config, key->name, config_text(begun, key->name), error) < 0)
            return -1;
    }
    return 0;
}

int inherit_from_run(struct config *config, struct error *error)
{
    struct checkpoint_summary summary;
    struct error ignored;
    struct folder folder;
    struct path path;

    if (folder_locate(&folder, config_text(config, "run.dir"), error) < 0)
        return -1;
    if (!folder_holds_run(&folder) || !folder_peek_checkpoint(&folder, &path, &summary))
        return 0;

    struct config *begun = migration_read_config(path.text, &summary, &ignored);
    const int result = !begun ? 0 : inherit_values(config, begun, error) < 0 ? -1 : 1;

    config_destroy(begun);
    free(summary.config);
    return result;
}
