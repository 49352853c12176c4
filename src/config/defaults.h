/* Composes a config from the files that `defaults` lists name, by Hydra's rules. Private to
 * src/config/. */
#ifndef STINT_CONFIG_DEFAULTS_H
#define STINT_CONFIG_DEFAULTS_H

#include "config/table.h"

/* An argument that picks a group's file, such as optimizer=adamw or +experiment=small. */
struct group_choice {
    const char *group;
    const char *name; /* NULL for none */
    const char *origin;
    bool adds;       /* it began with a plus */
    bool is_applied; /* by config_read_composed(); otherwise it is to replace its section */
};

/* Applies a config file and all that its `defaults` lead to. */
int config_read_composed(struct config *config, const char *path, struct group_choice *choices,
                         size_t choice_count, struct error *error);

/* Replaces the section `group` by <folder>/<group>/<name>.yaml. */
int config_read_group(struct config *config, const char *folder, const char *group,
                      const char *name, const char *origin, struct error *error);

#endif
